#include "storage/disk_cache.h"

#include <crc32c/crc32c.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <algorithm>
#include <format>

#include <charconv>
#include <chrono>
#include <filesystem>
#include <set>
#include "common/buffer.h"
#include "common/descriptor.h"
#include "common/error.h"
#include "common/numbers.h"

namespace firn::storage {
namespace {

constexpr int64_t kCacheBlockBytes = 256 << 10;
constexpr int64_t kCachePageBytes = 8 << 10;
constexpr size_t kLeastChargedBytes = 64 << 10;
constexpr int64_t kMostBlocksPerRequest = 64;
constexpr uint64_t kSpareBytes = uint64_t{1} << 30;  // Left free for PostgreSQL, which shares the disk.

std::string SizedKey(const std::string& key, int64_t size) { return std::format("{}\n{} bytes", key, size); }
std::string BlockKey(const std::string& file_key, int64_t block) { return std::format("{}\n{}", file_key, block); }

// Each block also takes an entry in memory, so small ones count for more.
size_t ChargeFor(size_t pages) { return std::max<size_t>(pages * kCachePageBytes, kLeastChargedBytes); }

std::shared_ptr<const std::string> OwnedPath(std::string path) {
  return {new std::string(std::move(path)), [](const std::string* name) {
            unlink(name->c_str());
            delete name;
          }};
}

// A block's file has its bytes, their pages' checksums, its key, and then this.
struct EntryEnd {
  uint32_t block_bytes;
  uint32_t key_bytes;
  uint32_t checksum;  // Of the pages' checksums and the key.
};

bool ReadEntry(const std::string& path, std::string& key, int64_t& size, std::vector<uint32_t>& checksums) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const int64_t end = lseek(file.get(), 0, SEEK_END) - static_cast<int64_t>(sizeof(EntryEnd));
  EntryEnd last{};
  if (end < 0 || pread(file.get(), &last, sizeof last, end) != sizeof last) return false;
  size = last.block_bytes;
  checksums.resize((std::min(size, kCacheBlockBytes) + kCachePageBytes - 1) / kCachePageBytes);
  const size_t checksum_bytes = checksums.size() * sizeof(uint32_t);
  if (size > kCacheBlockBytes || std::cmp_not_equal(size + checksum_bytes + last.key_bytes, end)) return false;
  std::string entry(end - size, 0);
  if (pread(file.get(), entry.data(), entry.size(), size) != std::ssize(entry) ||
      crc32c::Crc32c(entry) != last.checksum)
    return false;
  for (size_t i = 0; i < checksums.size(); ++i) checksums[i] = Load<uint32_t>(&entry[i * sizeof(uint32_t)]);
  key = entry.substr(checksum_bytes);
  return true;
}

bool HasRoom(const std::string& folder) {
  struct statvfs disk{};
  return statvfs(folder.c_str(), &disk) == 0 && disk.f_bavail * disk.f_frsize > kSpareBytes;
}

}  // namespace

class DiskCache::Input : public InputFile {
 public:
  Input(DiskCache& cache, const std::string& key, std::unique_ptr<InputFile> file, OnMiss on_miss)
      : cache_(cache), key_(SizedKey(key, file->size())), file_(std::move(file)), on_miss_(std::move(on_miss)) {}

  int64_t size() const override { return file_->size(); }
  std::string version() const override { return file_->version(); }

  void ReadAt(int64_t offset, int64_t count, void* out) override {
    if (offset < 0 || count <= 0 || count > size() - offset) {
      file_->ReadAt(offset, count, out);  // An empty or invalid range is the store's to handle.
      return;
    }
    for (int64_t done = 0; done < count;) {
      const int64_t at = offset + done;
      const int64_t in_block = std::min(count - done, kCacheBlockBytes - at % kCacheBlockBytes);
      char* place = static_cast<char*>(out) + done;
      const bool is_hit = cache_.Get(BlockKey(key_, at / kCacheBlockBytes), at % kCacheBlockBytes, in_block, place);
      done += is_hit ? in_block : ReadMissing(at, count - done, place);
    }
  }

 private:
  // Reads from the store, up to the next block that is cached or being fetched. Returns the number of bytes copied to
  // `out`; after 0, the caller looks in the cache again.
  int64_t ReadMissing(int64_t offset, int64_t count, char* out) {
    if (on_miss_ && HasRoom(cache_.folder_)) on_miss_(offset);
    const int64_t first = offset / kCacheBlockBytes;
    std::promise<void> outcome;
    const int64_t end = Claim(first, (offset + count - 1) / kCacheBlockBytes + 1, outcome.get_future());
    if (end == first) return 0;
    size_t copied = 0;
    try {
      copied = Fetch(first, end).copy(out, count, offset % kCacheBlockBytes);
    } catch (...) {
      Release(first, end);
      const Error error = CurrentError();
      // Threads that wait for these blocks share an I/O error, or each would sit through all the retries in turn. Any
      // other error may come from this caller's credentials, so they try for themselves.
      if (error.code == sqlstate::kIoError) {
        outcome.set_exception(std::make_exception_ptr(error));
      } else {
        outcome.set_value();
      }
      throw;
    }
    Release(first, end);
    outcome.set_value();
    return static_cast<int64_t>(copied);
  }

  // Marks a run of missing blocks from `first` on as being fetched by this thread, and returns its end. If another
  // thread is fetching `first`, waits for that thread and claims nothing.
  int64_t Claim(int64_t first, int64_t end, const std::shared_future<void>& outcome) {
    std::unique_lock lock(cache_.mutex_);
    if (const auto found = cache_.in_flight_.find(BlockKey(key_, first)); found != cache_.in_flight_.end()) {
      const std::shared_future<void> other = found->second;
      lock.unlock();
      other.get();
      return first;
    }
    int64_t block = first;
    while (block < std::min(end, first + kMostBlocksPerRequest)) {
      const std::string key = BlockKey(key_, block);
      if (cache_.blocks_.Find(key) || cache_.in_flight_.contains(key)) break;
      cache_.in_flight_.emplace(key, outcome);
      ++block;
    }
    return block;
  }

  void Release(int64_t first, int64_t end) {
    const std::lock_guard lock(cache_.mutex_);
    for (int64_t block = first; block < end; ++block) cache_.in_flight_.erase(BlockKey(key_, block));
  }

  std::string Fetch(int64_t first, int64_t end) {
    std::string bytes(std::min(end * kCacheBlockBytes, size()) - first * kCacheBlockBytes, 0);
    file_->ReadAt(first * kCacheBlockBytes, std::ssize(bytes), bytes.data());
    for (int64_t i = 0; i < end - first; ++i)
      cache_.Put(BlockKey(key_, first + i), std::string_view(bytes).substr(i * kCacheBlockBytes, kCacheBlockBytes));
    return bytes;
  }

  DiskCache& cache_;
  const std::string key_;
  const std::unique_ptr<InputFile> file_;
  const OnMiss on_miss_;
};

class DiskCache::Output : public OutputFile {
 public:
  Output(DiskCache& cache, std::string key, std::unique_ptr<OutputFile> file)
      : cache_(cache), key_(std::move(key)), file_(std::move(file)) {}

  void Write(std::string_view bytes) override {
    file_->Write(bytes);
    size_ += std::ssize(bytes);
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, kCacheBlockBytes - block_.size());
      block_ += part;
      bytes.remove_prefix(part.size());
      if (block_.size() == kCacheBlockBytes) CacheBlock();
    }
  }

  void Commit() override {
    file_->Commit();
    if (!block_.empty()) CacheBlock();
    // Readers look blocks up by SizedKey, and the size is known only now, so the blocks move to their final keys.
    for (int64_t i = 0; i < blocks_; ++i) {
      const auto block = cache_.blocks_.Find(BlockKey(key_, i));
      if (!block) continue;
      cache_.blocks_.Erase(BlockKey(key_, i));
      cache_.Enter(BlockKey(SizedKey(key_, size_), i), *block);
    }
  }

 private:
  void CacheBlock() {
    cache_.Put(BlockKey(key_, blocks_++), block_);
    block_.clear();
  }

  DiskCache& cache_;
  const std::string key_;
  const std::unique_ptr<OutputFile> file_;
  std::string block_;
  int64_t blocks_ = 0;
  int64_t size_ = 0;
};

DiskCache::DiskCache(std::string folder, size_t capacity_bytes)
    : folder_(std::move(folder)),
      is_on_(capacity_bytes > 0),
      first_serial_(std::chrono::system_clock::now().time_since_epoch().count()),
      blocks_(capacity_bytes) {
  mkdir(folder_.c_str(), S_IRWXU);
  loaded_ = std::async(std::launch::async, [this] { LoadEntries(); });
}

// The oldest first, so that they are the first to go. A file that is not whole goes at once.
void DiskCache::LoadEntries() {
  std::set<uint64_t> serials;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(folder_, ignored))
    serials.insert(std::strtoull(file.path().filename().c_str(), nullptr, 10));
  for (const uint64_t serial : serials) {
    if (serial >= first_serial_ && serial <= serial_) continue;
    Block block{OwnedPath(std::format("{}/{}", folder_, serial))};
    std::string key;
    if (!is_on_ || !ReadEntry(*block.path, key, block.size, block.checksums)) continue;
    const size_t charge = ChargeFor(block.checksums.size());
    blocks_.Put(key, std::move(block), charge);
  }
}

std::unique_ptr<InputFile> DiskCache::Cached(const std::string& key, std::unique_ptr<InputFile> file, OnMiss on_miss) {
  return is_on_ ? std::make_unique<Input>(*this, key, std::move(file), std::move(on_miss)) : std::move(file);
}

std::unique_ptr<OutputFile> DiskCache::CachingWrites(std::string key, std::unique_ptr<OutputFile> file) {
  return is_on_ ? std::make_unique<Output>(*this, std::move(key), std::move(file)) : std::move(file);
}

void DiskCache::Evict(const std::function<bool(const std::string&)>& is_unwanted) {
  loaded_.get();
  blocks_.EraseIf([&](const std::string& key) { return is_unwanted(key.substr(0, key.find('\n'))); });
}

bool DiskCache::Get(const std::string& key, int64_t offset, int64_t count, char* out) {
  const auto block = blocks_.Find(key);
  if (!block) return false;
  const int64_t first = offset / kCachePageBytes;
  const int64_t pages = (offset + count - 1) / kCachePageBytes + 1 - first;
  const int64_t skipped = offset - first * kCachePageBytes;
  Buffer space;
  char* bytes = space.Extend(pages * kCachePageBytes);
  const Descriptor file(open(block->path->c_str(), O_RDONLY | O_CLOEXEC));
  const int64_t wanted = std::clamp(block->size - first * kCachePageBytes, int64_t{0}, pages * kCachePageBytes);
  const int64_t size = pread(file.get(), bytes, wanted, first * kCachePageBytes);
  bool is_intact = size >= skipped + count && first + pages <= std::ssize(block->checksums);
  for (int64_t page = 0, at = 0; is_intact && page < pages; ++page, at += kCachePageBytes)
    is_intact = crc32c::Crc32c(bytes + at, std::min(kCachePageBytes, size - at)) == block->checksums[first + page];
  if (is_intact) {
    std::copy_n(bytes + skipped, count, out);
  } else {
    blocks_.Erase(key);
  }
  return is_intact;
}

void DiskCache::Put(const std::string& key, std::string_view bytes) {
  if (!HasRoom(folder_)) return;
  const auto path = OwnedPath(std::format("{}/{}", folder_, ++serial_));
  const Descriptor file(open(path->c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file || write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) return;
  Block block{path, std::ssize(bytes)};
  for (int64_t at = 0; at < std::ssize(bytes); at += kCachePageBytes)
    block.checksums.push_back(crc32c::Crc32c(&bytes[at], std::min(kCachePageBytes, std::ssize(bytes) - at)));
  Enter(key, block);
}

void DiskCache::Enter(const std::string& key, const Block& block) {
  std::string entry;
  for (const uint32_t checksum : block.checksums) entry += LittleEndian(checksum);
  entry += key;
  entry += LittleEndian(
      EntryEnd{static_cast<uint32_t>(block.size), static_cast<uint32_t>(key.size()), crc32c::Crc32c(entry)});
  const Descriptor file(open(block.path->c_str(), O_WRONLY | O_CLOEXEC));
  // It replaces that of a key that is shorter. Without it, the block serves this engine only.
  std::ignore = pwrite(file.get(), entry.data(), entry.size(), block.size);
  blocks_.Put(key, block, ChargeFor(block.checksums.size()));
}

}  // namespace firn::storage
