#include "engine/duck/store_file_system.h"

#include <mutex>
#include <unordered_map>

#include "common/url.h"
#include "engine/duck/errors.h"
#include "storage/current_keyring.h"

namespace firn::engine {
namespace {

// DuckDB picks a file system by a path's prefix. The scan gives it a list of exact paths, so none is expanded as a
// glob.
constexpr std::string_view kPrefix = "firn:";
// A file that exists only in memory is named "memory:N", after its index in the scan. DuckDB needs distinct paths
// within a scan, and caches footers by path, so reusing names across scans keeps that cache small. A unique version tag
// keeps DuckDB from using the cached footer of an earlier file with that name.
constexpr std::string_view kMemoryScheme = "memory:";
constexpr char kNumberOption[] = "firn_file";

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

// How to open a file of a running scan.
struct OpenDetails {
  std::shared_ptr<const std::string> content;  // Set when it exists only in memory.
  std::optional<int64_t> size;
  storage::DiskCache::OnMiss on_miss;
  // The request's credentials, which DuckDB's own threads do not have. They live as long as the request.
  const Keyring* keyring = storage::UsingKeyring::Current();
  // DuckDB opens a file once for its footer and again in each thread that scans it. Those handles share one InputFile.
  std::weak_ptr<storage::InputFile> opened;
};

// DuckDB passes a file's options to the file system only as SQL values. So the OpenDetails are kept here, under a
// number that travels as the option kNumberOption.
class FileRegistry {
 public:
  uint64_t Add(OpenDetails details) {
    const std::lock_guard lock(mutex_);
    ++last_number_;
    files_.emplace(last_number_, std::move(details));
    return last_number_;
  }
  void Remove(uint64_t number) {
    const std::lock_guard lock(mutex_);
    files_.erase(number);
  }
  OpenDetails Find(uint64_t number) {
    const std::lock_guard lock(mutex_);
    return files_.at(number);
  }
  void NoteOpened(uint64_t number, const std::shared_ptr<storage::InputFile>& file) {
    const std::lock_guard lock(mutex_);
    files_.at(number).opened = file;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, OpenDetails> files_;
  uint64_t last_number_ = 0;
};

FileRegistry file_registry;

struct StoreHandle : duckdb::FileHandle {
  StoreHandle(duckdb::FileSystem& system, const std::string& path, duckdb::FileOpenFlags flags,
              std::shared_ptr<storage::InputFile> file)
      : FileHandle(system, path, std::move(flags)), file(std::move(file)) {}
  void Close() override {}

  std::shared_ptr<storage::InputFile> file;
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
    const auto number = info.extended_info->options.at(kNumberOption).GetValue<uint64_t>();
    const OpenDetails details = file_registry.Find(number);
    std::shared_ptr<storage::InputFile> file = details.opened.lock();
    if (!file) {
      file = KeepingErrors([&] { return Open(info, number, details); });
      file_registry.NoteOpened(number, file);
    }
    return duckdb::make_uniq<StoreHandle>(*this, info.path, std::move(flags), std::move(file));
  }

 private:
  std::unique_ptr<storage::InputFile> Open(const duckdb::OpenFileInfo& info, uint64_t number,
                                           const OpenDetails& details) {
    if (details.content) return std::make_unique<MemoryInput>(details.content, number);
    const storage::UsingKeyring credentials(details.keyring);
    return files_.Open(UrlOf(info), details.size, details.on_miss);
  }

  static storage::InputFile& FileOf(duckdb::FileHandle& handle) { return *handle.Cast<StoreHandle>().file; }

  DataFiles& files_;
};

}  // namespace

duckdb::unique_ptr<duckdb::FileSystem> MakeStoreFileSystem(DataFiles& files) {
  return duckdb::make_uniq<StoreFileSystem>(files);
}

std::string UrlOf(const duckdb::OpenFileInfo& file) { return file.path.substr(kPrefix.size()); }

RegisteredFile::RegisteredFile(const ScanFile& file, size_t index, storage::DiskCache::OnMiss on_miss)
    : info_(std::string(kPrefix) +
            (file.content ? std::string(kMemoryScheme) + std::to_string(index) : file.file->path)) {
  const bool has_size = !file.file->size_may_be_wrong && file.file->bytes > 0;
  const uint64_t number =
      file_registry.Add({file.content, has_size ? std::optional(file.file->bytes) : std::nullopt, std::move(on_miss)});
  registration_ = {nullptr, [number](void* /*unused*/) { file_registry.Remove(number); }};
  info_.extended_info = duckdb::make_shared_ptr<duckdb::ExtendedOpenFileInfo>();
  info_.extended_info->options.emplace(kNumberOption, duckdb::Value::UBIGINT(number));
}

}  // namespace firn::engine
