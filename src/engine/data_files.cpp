#include "engine/data_files.h"

#include <format>

#include "common/error.h"
#include "common/url.h"
#include "iceberg/file_io.h"
#include "protocol/frame.h"

namespace firn::engine {
namespace {

constexpr size_t kLeastCacheToReadAhead = 256 << 20;
constexpr size_t kBytesPerSlot = 2 << 20;
constexpr size_t kMostSlots = 64;

ptrdiff_t SlotsFor(size_t memory_bytes, size_t disk_bytes) {
  if (disk_bytes < kLeastCacheToReadAhead) return 0;
  return static_cast<ptrdiff_t>(std::min(memory_bytes / kBytesPerSlot, kMostSlots));
}

}  // namespace

DataFiles::DataFiles(storage::ObjectStore& store, size_t memory_bytes, size_t disk_bytes)
    : read_ahead_slots(SlotsFor(memory_bytes, disk_bytes)),
      store_(store),
      seals_(memory_bytes),
      cache_(protocol::kDiskCacheFolder, disk_bytes) {}

std::unique_ptr<storage::InputFile> DataFiles::Open(const std::string& url, std::optional<int64_t> size,
                                                    storage::DiskCache::OnMiss on_miss) {
  auto file = store_.Open(url, size);
  if (size) CheckFileSize(url, *file, *size);
  const std::string version = file->version();
  // If the store gives no ETag, the version is just the size, and a file that was replaced may look unchanged. Such a
  // file is cached only if a manifest lists it, because Iceberg's files never change.
  const bool is_cacheable = size || version != std::to_string(file->size());
  const bool is_ours = iceberg::FileTag::Of(url).has_value();
  // The checksums are verified before the bytes reach the disk cache, so that damaged bytes are never cached.
  if (is_ours) file = seals_.Checked(url, std::move(file), /*checks_once=*/IsLocal(url));
  if (IsLocal(url) || !is_cacheable) return file;
  return cache_.Cached(is_ours && size ? url : url + "\n" + version, std::move(file), std::move(on_miss));
}

std::unique_ptr<storage::OutputFile> DataFiles::Create(const std::string& url) {
  return IsLocal(url) ? store_.Create(url) : cache_.CachingWrites(url, store_.Create(url));
}

void CheckFileSize(const std::string& url, const storage::InputFile& file, int64_t recorded) {
  if (file.size() != recorded)
    throw DamagedFile(url, std::format("it has {} bytes, but its manifest states {}", file.size(), recorded));
}

}  // namespace firn::engine
