#include "storage/local_store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <format>
#include <mutex>
#include <system_error>
#include <unordered_set>

#include "common/descriptor.h"
#include "common/text.h"
#include "storage/location.h"

namespace firn::storage {
namespace {

using std::filesystem::path;

constexpr size_t kMostRememberedFolders = 20'000;  // Forgetting one only costs a sync.

// The path of a file:// URL. Other engines may write in a table's folder, and a symbolic link there could make the
// server read or delete any of its own files. So no link below a table's folder is followed.
path PathOf(const std::string& url) {
  path file = url.substr(kLocalScheme.size());
  bool is_in_table = false;
  for (size_t end = 0; end != std::string::npos;) {
    end = file.native().find('/', end + 1);
    const std::string part = file.native().substr(0, end);
    if (struct stat status{}; is_in_table && lstat(part.c_str(), &status) == 0 && S_ISLNK(status.st_mode)) {
      throw Error(sqlstate::kInsufficientPrivilege, Quoted(part) + " is a link in a table's folder", {},
                  "Put the file or folder itself there.");
    }
    is_in_table = is_in_table || IsOurTableFolder(part);
  }
  return file;
}

void SyncFolder(const path& folder) {
  const Descriptor handle(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!handle || fsync(handle.get()) != 0) throw FileError("sync folder", folder.string());
}

class LocalInput : public InputFile {
 public:
  explicit LocalInput(const path& file)
      : path_(file), handle_(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {  // A pipe would block.
    if (!handle_ || fstat(handle_.get(), &status_) != 0) throw FileError("open file", path_);
    if (S_ISREG(status_.st_mode)) return;
    throw Error(sqlstate::kWrongObjectType, Quoted(path_) + " is not a file", {},
                "For the files of a folder, give a pattern such as '/data/*.csv'.");
  }

  int64_t size() const override { return status_.st_size; }
  std::string version() const override {
    return std::format("{}-{}.{}", status_.st_size, status_.st_mtim.tv_sec, status_.st_mtim.tv_nsec);
  }
  void ReadAt(int64_t offset, int64_t count, void* out) override {
    ReadFully(handle_.get(), path_, offset, count, out);
  }

 private:
  std::string path_;
  Descriptor handle_;
  struct stat status_{};
};

// Written in place: nothing refers to a file before its Commit has returned.
class LocalOutput : public OutputFile {
 public:
  explicit LocalOutput(const path& file)
      : path_(file), handle_(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
    if (!handle_) throw FileError("create file", path_.native());
  }
  ~LocalOutput() override {
    if (!committed_) unlink(path_.c_str());
  }

  void Write(std::string_view bytes) override { WriteFully(handle_.get(), path_.native(), bytes); }
  void Commit() override {
    if (fsync(handle_.get()) != 0) throw FileError("sync file", path_.native());
    SyncFolder(path_.parent_path());
    committed_ = true;
  }
  void ReleaseCachedPages() override { posix_fadvise(handle_.get(), 0, 0, POSIX_FADV_DONTNEED); }

 private:
  path path_;
  Descriptor handle_;
  bool committed_ = false;
};

class LocalReplacement : public OutputFile {
 public:
  explicit LocalReplacement(path file)
      : target_(std::move(file)),
        temporary_(target_.parent_path() / (std::string(kReplacementPrefix) + Hex(RandomBytes(10)))),
        output_(temporary_) {}

  void Write(std::string_view bytes) override { output_.Write(bytes); }
  void Commit() override {
    output_.Commit();
    if (rename(temporary_.c_str(), target_.c_str()) != 0) {
      Error error = FileError("replace file", target_.native());
      unlink(temporary_.c_str());
      throw error;
    }
    SyncFolder(target_.parent_path());
  }

 private:
  path target_;
  path temporary_;
  LocalOutput output_;
};

void ForEachEntry(const path& folder, const auto& visit) {
  std::error_code problem;
  for (const auto& entry : std::filesystem::directory_iterator(folder, problem)) visit(entry);
  errno = problem.value();
  if (problem && errno != ENOENT && errno != ENOTDIR) throw FileError("list folder", folder.native());
}

// Links to folders are not followed, so that a listing stays inside its folder.
bool IsRealFolder(const std::filesystem::directory_entry& entry) {
  std::error_code gone;
  return entry.is_directory(gone) && !entry.is_symlink(gone);
}

void ListInto(const path& folder, int depth, std::vector<ListedFile>& files) {
  ForEachEntry(folder, [&](const std::filesystem::directory_entry& entry) {
    std::error_code is_no_file;
    const auto bytes = static_cast<int64_t>(entry.file_size(is_no_file));
    if (!is_no_file) {
      files.push_back({std::string(kLocalScheme) + entry.path().native(), bytes});
    } else if (depth > 0 && IsRealFolder(entry)) {
      ListInto(entry.path(), depth - 1, files);
    }
  });
}

class LocalStore : public ObjectStore {
 public:
  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> /*size*/) override {
    return std::make_unique<LocalInput>(PathOf(url));
  }

  std::unique_ptr<OutputFile> Create(const std::string& url) override {
    return std::make_unique<LocalOutput>(InDurableFolder(url));
  }

  std::unique_ptr<OutputFile> Replace(const std::string& url) override {
    return std::make_unique<LocalReplacement>(InDurableFolder(url));
  }

  std::vector<ListedFile> List(const std::string& folder, int depth) override {
    std::vector<ListedFile> files;
    ListInto(PathOf(folder + "/"), depth, files);
    return files;
  }

  std::vector<std::string> ListFolders(const std::string& folder) override {
    std::vector<std::string> folders;
    ForEachEntry(PathOf(folder + "/"), [&](const std::filesystem::directory_entry& entry) {
      if (IsRealFolder(entry)) folders.push_back(std::string(kLocalScheme) + entry.path().native());
    });
    return folders;
  }

  void Delete(const std::string& url) override {
    const path file = PathOf(url);
    if (unlink(file.c_str()) != 0 && errno != ENOENT) throw FileError("delete file", file.native());
    // Removes the folders of a table that has no file left, as after a CREATE TABLE that rolled back. rmdir fails for a
    // folder that is not empty, so a table with a metadata file keeps them all.
    const path table = file.parent_path().parent_path();
    if (!IsOurTableFolder(table.native())) return;
    if (rmdir((table / "metadata").c_str()) != 0 && errno != ENOENT) return;
    rmdir((table / "data").c_str());
    rmdir(table.c_str());
  }

 private:
  path InDurableFolder(const std::string& url) {
    path file = PathOf(url);
    const std::lock_guard lock(mutex_);
    MakeDurableFolder(file.parent_path());
    return file;
  }

  // A folder that exists may not be durable yet: an engine that has since crashed may have made it.
  void MakeDurableFolder(const path& folder) {
    const bool exists = access(folder.c_str(), F_OK) == 0;
    if (!folder.has_relative_path() || (exists && durable_folders_.contains(folder))) return;
    const path parent = folder.parent_path();
    MakeDurableFolder(parent);
    if (!exists && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST)
      throw FileError("create folder", folder.native());
    if (access(parent.c_str(), R_OK | W_OK) == 0) SyncFolder(parent);
    if (durable_folders_.size() >= kMostRememberedFolders) durable_folders_.clear();
    durable_folders_.insert(folder);
  }

  std::mutex mutex_;
  std::unordered_set<std::string> durable_folders_;
};

}  // namespace

std::unique_ptr<ObjectStore> MakeLocalStore() { return std::make_unique<LocalStore>(); }

Error FileError(std::string_view action, std::string_view path) {
  const int cause = errno;
  const std::string message =
      std::format("could not {} {}: {}", action, Quoted(path), std::generic_category().message(cause));
  switch (cause) {
    case EACCES:
    case EPERM:
    case EROFS:
      return {sqlstate::kInsufficientPrivilege,
              message,
              {},
              "Give the server's operating system user access to the folder, or choose another location."};
    case ENOENT:
      return {sqlstate::kUndefinedFile, message, {}, "Check that the warehouse is mounted and complete."};
    case ENOSPC:
    case EDQUOT:
      return {sqlstate::kDiskFull, message, {}, "Free some space and try again."};
    default:
      return {sqlstate::kIoError, message, {}, "Check that the location is a folder which the server can use."};
  }
}

void ReadFully(int descriptor, std::string_view path, int64_t offset, int64_t count, void* out) {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor, static_cast<char*>(out) + done, count - done, offset + done);
    if (got == 0) throw DamagedFile(path, "it ends early");
    if (got < 0 && errno != EINTR) throw FileError("read file", path);
    done += std::max<ssize_t>(got, 0);
  }
}

void WriteFully(int descriptor, std::string_view path, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw FileError("write file", path);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

}  // namespace firn::storage
