#include "engine/data_files.h"

#include <format>

#include "common/error.h"
#include "common/url.h"
#include "iceberg/file_io.h"
#include "protocol/frame.h"

namespace firn::engine {

DataFiles::DataFiles(storage::ObjectStore& store, size_t memory_bytes, size_t disk_bytes)
    : store_(store), seals_(memory_bytes), cache_(std::string(protocol::kEngineFolder) + "/cache", disk_bytes) {}

std::unique_ptr<storage::InputFile> DataFiles::Open(const std::string& url, std::optional<int64_t> size) {
  auto file = store_.Open(url, size);
  if (size) CheckFileSize(url, *file, *size);
  const std::string version = file->version();
  const bool is_known = size || version != std::to_string(file->size());
  // Below the cache, so that it never keeps damage.
  if (iceberg::FileTag::Of(url)) file = seals_.Checked(url, std::move(file), /*checks_once=*/IsLocal(url));
  return IsLocal(url) || !is_known ? std::move(file) : cache_.Cached(url + "\n" + version, std::move(file));
}

void CheckFileSize(const std::string& url, const storage::InputFile& file, int64_t recorded) {
  if (file.size() != recorded)
    throw DamagedFile(url, std::format("it has {} bytes, but its manifest states {}", file.size(), recorded));
}

}  // namespace firn::engine
