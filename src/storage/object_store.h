#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace firn::storage {

// May be read from several threads at once.
class InputFile {
 public:
  virtual ~InputFile() = default;
  virtual int64_t size() const = 0;
  // Differs if the file was replaced, as far as the store can tell for free.
  virtual std::string version() const = 0;
  // Reads exactly `count` bytes, or throws.
  virtual void ReadAt(int64_t offset, int64_t count, void* out) = 0;
};

// Destroying it before Commit abandons the write. After Replace, the old file is then unchanged. After Create, a bucket
// may keep a partial file, which the caller must delete.
class OutputFile {
 public:
  virtual ~OutputFile() = default;
  virtual void Write(std::string_view bytes) = 0;
  // The file is durable on return. After a failure it may or may not exist.
  virtual void Commit() = 0;
  // After Commit, a hint that the file will not be read soon, so the system need not keep it in memory.
  virtual void ReleaseCachedPages() {}
};

struct ListedFile {
  std::string url;
  int64_t bytes = 0;
};

// Files in a folder or a bucket, named by URL. May be shared between threads.
// Every failure is an Error that names the file.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;
  // A known size saves a remote store one request.
  virtual std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) = 0;
  // `url` was never used before.
  virtual std::unique_ptr<OutputFile> Create(const std::string& url) = 0;
  // For COPY TO, and for thinning metadata. A file at `url` is unchanged until Commit, which replaces it atomically.
  virtual std::unique_ptr<OutputFile> Replace(const std::string& url) = 0;
  // The files in `folder`, and those up to `depth` folders below it. An absent folder has none.
  virtual std::vector<ListedFile> List(const std::string& folder, int depth) = 0;
  // The URLs of the folders in `folder`.
  virtual std::vector<std::string> ListFolders(const std::string& folder) = 0;
  // An absent file is no error.
  virtual void Delete(const std::string& url) = 0;
};

// Some stores write a replacement under a name that starts with this, which a crash can leave behind.
inline constexpr std::string_view kReplacementPrefix = ".firn-";

}  // namespace firn::storage
