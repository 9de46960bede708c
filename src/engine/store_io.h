#pragma once

#include "iceberg/file_io.h"
#include "storage/object_store.h"

namespace firn::engine {

// Implements the I/O that src/iceberg needs for metadata files, on an object store.
class StoreIo : public iceberg::FileIo {
 public:
  explicit StoreIo(storage::ObjectStore& store) : store_(store) {}

  std::string Read(const std::string& path) override;
  std::string ReadRange(const std::string& path, int64_t offset, int64_t length) override;
  void Write(const std::vector<iceberg::NewFile>& files) override;
  void ReadMany(size_t count, const std::function<void(size_t)>& read) override;

 private:
  storage::ObjectStore& store_;
};

}  // namespace firn::engine
