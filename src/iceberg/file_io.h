#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace firn::iceberg {

struct NewFile {
  std::string path;
  std::string bytes;
  bool is_read_back = true;  // False if the writer keeps what the file says.
};

// All the I/O that the table format needs. Implementations are shared between threads and throw Error.
class FileIo {
 public:
  virtual ~FileIo() = default;
  virtual std::string Read(const std::string& path) = 0;
  virtual std::string ReadRange(const std::string& path, int64_t offset, int64_t length) = 0;
  // All are durable on return. After a failure, any of them may exist.
  virtual void Write(const std::vector<NewFile>& files) = 0;
  // Calls `read(i)` for each i below `count`. An implementation may make the calls in parallel.
  virtual void ReadMany(size_t count, const std::function<void(size_t)>& read) {
    for (size_t i = 0; i < count; ++i) read(i);
  }
};

// Who wrote a file, as its name says. Orphan cleanup needs this to tell a crashed transaction's files from those of a
// running one, or of a copy of the database that shares the folder.
struct FileTag {
  // None for a name that is not one of ours.
  static std::optional<FileTag> Of(std::string_view path);

  std::string owner;         // Identifies the cluster and the database. See docs/storage.md.
  uint64_t transaction = 0;  // PostgreSQL's FullTransactionId.

  auto operator<=>(const FileTag&) const = default;
};

// The number that a metadata file's name starts with, as in "00042-...".
std::optional<int64_t> VersionNumberOf(std::string_view path);

// Makes paths that were never used before, inside one table's folder.
// `tag` goes into every name, and says which transaction of which server wrote the file.
class FileNamer {
 public:
  FileNamer(std::string table_folder, std::string tag);

  std::string DataPath(std::string_view suffix) const;
  std::string MetadataPath(std::string_view prefix, std::string_view suffix) const;
  // For a table's metadata file: "00042-UUID.TAG.metadata.json".
  std::string VersionPath(int64_t number) const;

  // A copy of this namer whose VersionPath gives drafts' names. See IsDraft.
  FileNamer ForDrafts() const;

 private:
  std::string UniqueName() const;

  std::string folder_;
  std::string tag_;
  bool names_drafts_ = false;
};

}  // namespace firn::iceberg
