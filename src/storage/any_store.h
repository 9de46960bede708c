#pragma once

#include <memory>
#include <mutex>

#include "storage/object_store.h"

namespace firn::storage {

// Sends each URL to the store for its scheme.
class AnyStore : public ObjectStore {
 public:
  AnyStore();

  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) override;
  std::unique_ptr<OutputFile> Create(const std::string& url) override;
  void Delete(const std::string& url) override;

 private:
  ObjectStore& StoreOf(const std::string& url);

  std::unique_ptr<ObjectStore> local_;
  std::mutex s3_mutex_;
  std::unique_ptr<ObjectStore> s3_;  // Made at first use: looking for credentials can touch the network.
};

}  // namespace firn::storage
