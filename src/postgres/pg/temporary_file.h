#pragma once

#include <string_view>

#include "common/buffer.h"
#include "postgres/pg/guard.h"

namespace firn {

// One of PostgreSQL's temporary files, so it obeys temp_file_limit and takes no descriptor while others are needed. It
// belongs to this object, not to a resource owner: one statement may write rows that another portal reads.
class TemporaryFile {
 public:
  TemporaryFile() : file_(Pg(OpenTemporaryFile, /*interXact=*/true)) {}
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { FileClose(file_); }

  // After a failure, the size is as before.
  void Append(std::string_view bytes);
  Buffer Read(uint64_t offset, size_t count) const;
  uint64_t size() const { return size_; }

 private:
  const File file_;
  uint64_t size_ = 0;
};

}  // namespace firn
