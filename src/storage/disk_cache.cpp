#include "storage/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <algorithm>
#include <format>

#include "common/checksum.h"
#include "common/descriptor.h"

namespace firn::storage {
namespace {

constexpr int64_t kCacheBlockBytes = 256 << 10;
constexpr int64_t kMostBlocksPerRequest = 64;
constexpr uint64_t kSpareBytes = uint64_t{1} << 30;  // The disk is PostgreSQL's too.

bool HasRoom(const std::string& folder) {
  struct statvfs disk{};
  return statvfs(folder.c_str(), &disk) == 0 && disk.f_bavail * disk.f_frsize > kSpareBytes;
}

}  // namespace

class DiskCache::Input : public InputFile {
 public:
  Input(DiskCache& cache, std::string key, std::unique_ptr<InputFile> file)
      : cache_(cache), key_(std::move(key)), file_(std::move(file)) {}

  int64_t size() const override { return file_->size(); }
  std::string version() const override { return file_->version(); }

  void ReadAt(int64_t offset, int64_t count, void* out) override {
    if (offset < 0 || count <= 0 || count > size() - offset) return file_->ReadAt(offset, count, out);
    const int64_t end = (offset + count - 1) / kCacheBlockBytes + 1;
    std::string bytes;
    for (int64_t block = offset / kCacheBlockBytes; block < end;) {
      const int64_t start = block * kCacheBlockBytes;
      block = Load(block, end, bytes);
      const int64_t from = std::max(offset, start);
      bytes.copy(static_cast<char*>(out) + (from - offset), offset + count - from, from - start);
    }
  }

 private:
  std::string KeyOf(int64_t block) const { return std::format("{}\n{}", key_, block); }
  int64_t BytesOf(int64_t first, int64_t end) const {
    return std::min(end * kCacheBlockBytes, size()) - first * kCacheBlockBytes;
  }

  // Gets one cached block, or in one request a run of missing ones. Returns the next block.
  int64_t Load(int64_t first, int64_t end, std::string& bytes) {
    int64_t next = first + 1;
    bytes.resize(BytesOf(first, next));
    if (cache_.Get(KeyOf(first), bytes)) return next;
    while (next < std::min(end, first + kMostBlocksPerRequest) && !cache_.blocks_.Find(KeyOf(next))) ++next;
    bytes.resize(BytesOf(first, next));
    file_->ReadAt(first * kCacheBlockBytes, std::ssize(bytes), bytes.data());
    for (int64_t block = first; block < next; ++block)
      cache_.Put(KeyOf(block), std::string_view(bytes).substr((block - first) * kCacheBlockBytes, kCacheBlockBytes));
    return next;
  }

  DiskCache& cache_;
  const std::string key_;
  const std::unique_ptr<InputFile> file_;
};

DiskCache::DiskCache(std::string folder, size_t capacity_bytes)
    : folder_(std::move(folder)), is_on_(capacity_bytes > 0), blocks_(capacity_bytes) {
  mkdir(folder_.c_str(), S_IRWXU);
}

std::unique_ptr<InputFile> DiskCache::Cached(std::string key, std::unique_ptr<InputFile> file) {
  return is_on_ ? std::make_unique<Input>(*this, std::move(key), std::move(file)) : std::move(file);
}

// `bytes` has the block's size.
bool DiskCache::Get(const std::string& key, std::string& bytes) {
  const auto block = blocks_.Find(key);
  if (!block) return false;
  const Descriptor file(open(block->path->c_str(), O_RDONLY | O_CLOEXEC));
  if (file && read(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes) && Crc32(bytes) == block->checksum)
    return true;
  blocks_.Erase(key);
  return false;
}

void DiskCache::Put(const std::string& key, std::string_view bytes) {
  if (!HasRoom(folder_)) return;
  const std::shared_ptr<const std::string> path(new std::string(std::format("{}/{}", folder_, ++serial_)),
                                                [](const std::string* name) {
                                                  unlink(name->c_str());
                                                  delete name;
                                                });
  const Descriptor file(open(path->c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file && write(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes))
    blocks_.Put(key, {path, Crc32(bytes)}, bytes.size());
}

}  // namespace firn::storage
