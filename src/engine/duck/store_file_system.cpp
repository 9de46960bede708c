#include "engine/duck/store_file_system.h"

#include <algorithm>
#include <mutex>

#include "common/url.h"
#include "engine/duck/errors.h"
#include "storage/current_keyring.h"

namespace firn::engine {
namespace {

// DuckDB picks a file system by a path's prefix. The scan hands it exact paths, so none is taken for a pattern.
constexpr std::string_view kPrefix = "firn:";
constexpr std::string_view kMemoryScheme = "memory:";

class MemoryInput : public storage::InputFile {
 public:
  MemoryInput(std::shared_ptr<const std::string> content, uint64_t serial)
      : content_(std::move(content)), serial_(serial) {}

  int64_t size() const override { return std::ssize(*content_); }
  std::string version() const override { return std::to_string(serial_); }
  void ReadAt(int64_t offset, int64_t count, void* out) override {
    content_->copy(static_cast<char*>(out), count, offset);
  }

 private:
  std::shared_ptr<const std::string> content_;
  uint64_t serial_;
};

// DuckDB keeps an entry for every path it has ever opened, so files in memory reuse a few names.
class MemorySlots {
 public:
  size_t Occupy(std::shared_ptr<const std::string> content) {
    const std::lock_guard lock(mutex_);
    const size_t slot = std::find(slots_.begin(), slots_.end(), nullptr) - slots_.begin();
    if (slot == slots_.size()) slots_.emplace_back();
    slots_[slot] = std::make_unique<MemoryInput>(std::move(content), ++serial_);
    return slot;
  }
  void Release(size_t slot) {
    const std::lock_guard lock(mutex_);
    slots_[slot] = nullptr;
  }
  std::unique_ptr<storage::InputFile> Open(size_t slot) {
    const std::lock_guard lock(mutex_);
    return std::make_unique<MemoryInput>(*slots_.at(slot));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<MemoryInput>> slots_;
  uint64_t serial_ = 0;
};

MemorySlots memory_slots;

struct OpenDetails : duckdb::ExtendedOpenFileInfo {
  OpenDetails(std::optional<int64_t> size, storage::DiskCache::OnMiss on_miss)
      : size(size), on_miss(std::move(on_miss)) {}

  std::optional<int64_t> size;
  storage::DiskCache::OnMiss on_miss;
  // DuckDB opens the file on a thread of its own, while the request lasts.
  const Keyring* keyring = storage::UsingKeyring::Current();
};

struct StoreHandle : duckdb::FileHandle {
  StoreHandle(duckdb::FileSystem& system, const std::string& path, duckdb::FileOpenFlags flags,
              std::unique_ptr<storage::InputFile> file)
      : FileHandle(system, path, flags), file(std::move(file)) {}
  void Close() override {}

  std::unique_ptr<storage::InputFile> file;
};

class StoreFileSystem : public duckdb::FileSystem {
 public:
  explicit StoreFileSystem(DataFiles& files) : files_(files) {}

  std::string GetName() const override { return "pg_firn"; }
  bool CanHandleFile(const std::string& path) override { return path.starts_with(kPrefix); }
  bool CanSeek() override { return true; }
  bool OnDiskFile(duckdb::FileHandle& handle) override {
    const std::string_view url = std::string_view(handle.path).substr(kPrefix.size());
    return IsLocal(url) || url.starts_with(kMemoryScheme);
  }
  int64_t GetFileSize(duckdb::FileHandle& handle) override { return FileOf(handle).size(); }
  std::string GetVersionTag(duckdb::FileHandle& handle) override { return FileOf(handle).version(); }
  duckdb::timestamp_t GetLastModifiedTime(duckdb::FileHandle& /*handle*/) override { return duckdb::timestamp_t(0); }
  duckdb::FileType GetFileType(duckdb::FileHandle& /*handle*/) override { return duckdb::FileType::FILE_TYPE_REGULAR; }

  using FileSystem::Read;
  void Read(duckdb::FileHandle& handle, void* buffer, int64_t count, duckdb::idx_t offset) override {
    KeepingErrors([&] { FileOf(handle).ReadAt(static_cast<int64_t>(offset), count, buffer); });
  }

 protected:
  bool SupportsOpenFileExtended() const override { return true; }

  duckdb::unique_ptr<duckdb::FileHandle> OpenFileExtended(
      const duckdb::OpenFileInfo& info, duckdb::FileOpenFlags flags,
      duckdb::optional_ptr<duckdb::FileOpener> /*opener*/) override {
    const std::string url = info.path.substr(kPrefix.size());
    auto file = KeepingErrors([&] {
      if (url.starts_with(kMemoryScheme)) return memory_slots.Open(std::stoul(url.substr(kMemoryScheme.size())));
      const auto& details = static_cast<const OpenDetails&>(*info.extended_info);
      const storage::UsingKeyring credentials(details.keyring);
      return files_.Open(url, details.size > 0 ? details.size : std::nullopt, details.on_miss);
    });
    return duckdb::make_uniq<StoreHandle>(*this, info.path, flags, std::move(file));
  }

 private:
  static storage::InputFile& FileOf(duckdb::FileHandle& handle) { return *handle.Cast<StoreHandle>().file; }

  DataFiles& files_;
};

}  // namespace

duckdb::unique_ptr<duckdb::FileSystem> MakeStoreFileSystem(DataFiles& files) {
  return duckdb::make_uniq<StoreFileSystem>(files);
}

std::string DuckPathOf(const std::string& url) { return std::string(kPrefix) + url; }

std::string UrlOf(const duckdb::OpenFileInfo& file) { return file.path.substr(kPrefix.size()); }

ExposedFile::ExposedFile(const ScanFile& file, storage::DiskCache::OnMiss on_miss)
    : info_(DuckPathOf(file.file->path)) {
  if (file.content) {
    const size_t slot = memory_slots.Occupy(file.content);
    memory_slot_ = {nullptr, [slot](void* /*unused*/) { memory_slots.Release(slot); }};
    info_.path = std::string(kPrefix) + std::string(kMemoryScheme) + std::to_string(slot);
  }
  const auto size = file.file->size_is_doubtful ? std::nullopt : std::optional(file.file->bytes);
  info_.extended_info = duckdb::make_shared_ptr<OpenDetails>(size, std::move(on_miss));
}

}  // namespace firn::engine
