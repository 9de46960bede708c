#include "storage/arrow_store.h"

#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>
#include <arrow/util/key_value_metadata.h>
#include <algorithm>
#include <format>

#include "common/error.h"
#include "common/text.h"

namespace firn::storage {
namespace {

bool Mentions(const arrow::Status& status, std::initializer_list<const char*> texts) {
  return std::ranges::any_of(texts, [&](const char* text) { return status.message().find(text) != std::string::npos; });
}

bool IsAbsence(const arrow::Status& status) {
  return arrow::internal::ErrnoFromStatus(status) == ENOENT ||
         Mentions(status,
                  {"NO_SUCH_KEY", "NO_SUCH_BUCKET", "Path does not exist", "BlobNotFound", "ContainerNotFound"});
}

const char* SqlStateOf(const arrow::Status& status) {
  if (Mentions(status, {"ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH", "ExpiredToken",
                        "InvalidToken", "AuthorizationFailure", "AuthenticationFailed", "PERMISSION_DENIED",
                        "UNAUTHENTICATED", "HTTP status 400", "403 Forbidden"})) {
    return sqlstate::kInsufficientPrivilege;
  }
  if (IsAbsence(status)) return sqlstate::kUndefinedFile;
  return sqlstate::kIoError;
}

// Turns Arrow's failures on one URL into Errors.
struct ErrorContext {
  void Check(const arrow::Status& status, std::string_view action) const {
    if (status.ok()) return;
    throw Error(SqlStateOf(status), std::format("could not {} {}", action, Quoted(url)),
                Sentence(WithoutQueries(status.message())), hint);
  }

  template <class T>
  T Take(arrow::Result<T> result, std::string_view action) const {
    Check(result.status(), action);
    return std::move(result).ValueUnsafe();
  }

  // Azure's messages quote URLs, whose query string may be a SAS token. That must not reach the client.
  static std::string WithoutQueries(std::string message) {
    for (size_t start = message.find('?'); start != std::string::npos; start = message.find('?', start)) {
      message.erase(start, message.find_first_of(" '\"\n", start) - start);
    }
    return message;
  }

  std::string url;
  std::string hint;
};

class ArrowInput : public InputFile {
 public:
  // `reopen` opens the file again without reading it, to learn why a read failed.
  ArrowInput(ErrorContext context, std::shared_ptr<arrow::io::RandomAccessFile> file,
             std::function<arrow::Status()> reopen)
      : context_(std::move(context)),
        file_(std::move(file)),
        reopen_(std::move(reopen)),
        size_(context_.Take(file_->GetSize(), "read")) {}

  int64_t size() const override { return size_; }

  std::string version() const override {
    std::string version = std::to_string(size_);
    if (const auto headers = file_->ReadMetadata().ValueOr(nullptr)) {
      for (const char* name : {"ETag", "etag"}) version += headers->Get(name).ValueOr("");
    }
    return version;
  }

  void ReadAt(int64_t offset, int64_t count, void* out) override {
    const arrow::Result<int64_t> got = file_->ReadAt(offset, count, out);
    // The S3 client writes an error response into the caller's buffer, and loses the error if the buffer is too small
    // for it. A second request gets the real error.
    if (Mentions(got.status(), {"Failed to flush response stream"})) context_.Check(reopen_(), "read");
    if (context_.Take(got, "read") != count) {
      throw DamagedFile(context_.url, "it ends early");
    }
  }

 private:
  ErrorContext context_;
  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  std::function<arrow::Status()> reopen_;
  int64_t size_;
};

class ArrowOutput : public OutputFile {
 public:
  // Says whether the store has the file, with the given size.
  using Probe = std::function<bool(int64_t)>;

  ArrowOutput(ErrorContext context, std::shared_ptr<arrow::io::OutputStream> stream, Probe has_arrived)
      : context_(std::move(context)), stream_(std::move(stream)), has_arrived_(std::move(has_arrived)) {}
  ~ArrowOutput() override {
    // Arrow would finish the upload of a stream that is merely destroyed.
    if (!stream_->closed()) std::ignore = stream_->Abort();
  }

  void Write(std::string_view bytes) override {
    context_.Check(stream_->Write(bytes), "write");
    bytes_ += std::ssize(bytes);
  }
  void Commit() override {
    const arrow::Status status = stream_->Close();
    // If the reply to CompleteMultipartUpload is lost, the retry fails with NO_SUCH_UPLOAD although the file is there.
    if (!Mentions(status, {"NO_SUCH_UPLOAD"}) || !has_arrived_(bytes_)) context_.Check(status, "write");
  }

 private:
  ErrorContext context_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
  Probe has_arrived_;
  int64_t bytes_ = 0;
};

// For S3, where an upload replaces its object only when it is completed.
class ReplacingUpload : public OutputFile {
 public:
  // Its Probe always says no, because a file of the right size may be the old one.
  ReplacingUpload(ErrorContext context, std::shared_ptr<arrow::io::OutputStream> stream)
      : stream_(std::make_unique<SharedStream>(stream)),
        output_(std::in_place, std::move(context), std::move(stream), [](int64_t) { return false; }) {}
  ~ReplacingUpload() override {
    output_.reset();
    // If the store refused to abort the upload, the stream is still open, and Arrow's destructor would complete it
    // with what was written so far. Leaking the stream, with up to one part of memory, is the only way to prevent that.
    if (!(*stream_)->closed()) std::ignore = stream_.release();
  }

  void Write(std::string_view bytes) override { output_->Write(bytes); }
  void Commit() override { output_->Commit(); }

 private:
  using SharedStream = std::shared_ptr<arrow::io::OutputStream>;

  std::unique_ptr<SharedStream> stream_;
  std::optional<ArrowOutput> output_;
};

// Writes under another name, and copies at Commit. For Azure, where opening a file for writing empties it, and for
// GCS, where Arrow cannot abort an upload and completes it instead.
class CopyOnCommitOutput : public OutputFile {
 public:
  CopyOnCommitOutput(ErrorContext context, std::shared_ptr<arrow::fs::FileSystem> files, std::string key)
      : context_(std::move(context)),
        files_(std::move(files)),
        key_(std::move(key)),
        temporary_(key_.substr(0, key_.rfind('/') + 1).append(kReplacementPrefix) + Hex(RandomBytes(10))) {
    output_.emplace(context_, context_.Take(files_->OpenOutputStream(temporary_), "create"),
                    [](int64_t) { return false; });
  }
  ~CopyOnCommitOutput() override {
    output_.reset();
    std::ignore = files_->DeleteFile(temporary_);
  }

  void Write(std::string_view bytes) override { output_->Write(bytes); }
  void Commit() override {
    output_->Commit();
    context_.Check(files_->CopyFile(temporary_, key_), "replace");
  }

 private:
  ErrorContext context_;
  std::shared_ptr<arrow::fs::FileSystem> files_;
  std::string key_;
  std::string temporary_;
  std::optional<ArrowOutput> output_;
};

class ArrowStore : public ObjectStore {
 public:
  using KeyOf = std::function<std::string(const std::string&)>;

  ArrowStore(std::shared_ptr<arrow::fs::FileSystem> files, KeyOf key_of, std::string hint)
      : files_(std::move(files)), key_of_(std::move(key_of)), hint_(std::move(hint)) {}

  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) override {
    arrow::fs::FileInfo info(key_of_(url), arrow::fs::FileType::File);
    if (size) info.set_size(*size);
    const ErrorContext context{url, hint_};
    return std::make_unique<ArrowInput>(
        context, context.Take(files_->OpenInputFile(info), "open"),
        [files = files_, key = info.path()] { return files->OpenInputFile(key).status(); });
  }

  std::unique_ptr<OutputFile> Create(const std::string& url) override {
    const ErrorContext context{url, hint_};
    return std::make_unique<ArrowOutput>(
        context, OpenStream(context), [files = files_, key = key_of_(url)](int64_t bytes) {
          return files->GetFileInfo(key).ValueOr(arrow::fs::FileInfo()).size() == bytes;
        });
  }

  std::unique_ptr<OutputFile> Replace(const std::string& url) override {
    const ErrorContext context{url, hint_};
    if (files_->type_name() != "s3") return std::make_unique<CopyOnCommitOutput>(context, files_, key_of_(url));
    return std::make_unique<ReplacingUpload>(context, OpenStream(context));
  }

  std::vector<ListedFile> List(const std::string& folder, int depth) override {
    std::vector<ListedFile> files;
    ForEachEntry(folder, depth, [&](std::string url, const arrow::fs::FileInfo& info) {
      if (info.IsFile()) files.push_back({std::move(url), info.size()});
    });
    return files;
  }

  std::vector<std::string> ListFolders(const std::string& folder) override {
    std::vector<std::string> folders;
    ForEachEntry(folder, 0, [&](std::string url, const arrow::fs::FileInfo& info) {
      if (info.IsDirectory()) folders.push_back(std::move(url));
    });
    return folders;
  }

  void Delete(const std::string& url) override {
    const arrow::Status status = files_->DeleteFile(key_of_(url));
    if (!IsAbsence(status)) ErrorContext{url, hint_}.Check(status, "delete");
  }

 private:
  void ForEachEntry(const std::string& folder, int depth,
                    const std::function<void(std::string, const arrow::fs::FileInfo&)>& visit) {
    arrow::fs::FileSelector selector;
    selector.base_dir = key_of_(folder);
    selector.allow_not_found = true;
    selector.recursive = depth > 0;
    selector.max_recursion = depth;
    for (const auto& info : ErrorContext{folder, hint_}.Take(files_->GetFileInfo(selector), "list"))
      visit(folder + info.path().substr(selector.base_dir.size()), info);
  }

  std::shared_ptr<arrow::io::OutputStream> OpenStream(const ErrorContext& context) {
    return context.Take(files_->OpenOutputStream(key_of_(context.url)), "create");
  }

  std::shared_ptr<arrow::fs::FileSystem> files_;
  KeyOf key_of_;
  std::string hint_;
};

}  // namespace

std::unique_ptr<ObjectStore> MakeArrowStore(std::shared_ptr<arrow::fs::FileSystem> files, ArrowStore::KeyOf key_of,
                                            std::string hint) {
  return std::make_unique<ArrowStore>(std::move(files), std::move(key_of), std::move(hint));
}

}  // namespace firn::storage
