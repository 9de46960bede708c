#include "storage/s3_store.h"

#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>

#include <cstdlib>
#include <format>

#include "common/error.h"
#include "common/text.h"
#include "storage/location.h"

namespace firn::storage {
namespace {

constexpr double kConnectTimeoutSeconds = 5;
constexpr double kStallTimeoutSeconds = 30;
constexpr int kAttempts = 5;

void Check(const arrow::Status& status, std::string_view action, const std::string& url) {
  if (status.ok()) return;
  const auto mentions = [&](const char* text) { return status.message().find(text) != std::string::npos; };
  Error error(sqlstate::kIoError, std::format("could not {} {}", action, Quoted(url)), Sentence(status.message()),
              "Check that the bucket exists, and the server's AWS_ENDPOINT_URL, AWS_REGION and credentials.");
  if (mentions("ACCESS_DENIED") || mentions("INVALID_ACCESS_KEY_ID") || mentions("SIGNATURE_DOES_NOT_MATCH")) {
    error.code = sqlstate::kInsufficientPrivilege;
  } else if (mentions("NO_SUCH_KEY") || mentions("NO_SUCH_BUCKET") || mentions("Path does not exist")) {
    error.code = sqlstate::kUndefinedFile;
  }
  throw error;
}

template <class T>
T Take(arrow::Result<T> result, std::string_view action, const std::string& url) {
  Check(result.status(), action, url);
  return std::move(result).ValueUnsafe();
}

std::string KeyOf(const std::string& url) { return url.substr(kS3Scheme.size()); }

std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  return {};
}

arrow::fs::S3Options OptionsFromEnvironment() {
  auto options = arrow::fs::S3Options::Defaults();
  options.region = FirstVariable({"AWS_REGION", "AWS_DEFAULT_REGION"});
  options.endpoint_override = FirstVariable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (options.endpoint_override.starts_with("http://")) options.scheme = "http";
  options.connect_timeout = kConnectTimeoutSeconds;
  options.request_timeout = kStallTimeoutSeconds;
  options.retry_strategy = arrow::fs::S3RetryStrategy::GetAwsDefaultRetryStrategy(kAttempts);
  options.allow_delayed_open = true;  // A small file is then one request, not three.
  options.background_writes = false;  // Background uploads queue without a bound on memory.
  return options;
}

class S3Input : public InputFile {
 public:
  S3Input(std::string url, std::shared_ptr<arrow::io::RandomAccessFile> file)
      : url_(std::move(url)), file_(std::move(file)), size_(Take(file_->GetSize(), "read", url_)) {}

  int64_t size() const override { return size_; }
  std::string version() const override { return std::to_string(size_); }
  void ReadAt(int64_t offset, int64_t count, void* out) override {
    if (Take(file_->ReadAt(offset, count, out), "read", url_) != count) throw DamagedFile(url_, "it ends early");
  }

 private:
  std::string url_;
  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  int64_t size_;
};

class S3Output : public OutputFile {
 public:
  S3Output(std::string url, std::shared_ptr<arrow::io::OutputStream> stream)
      : url_(std::move(url)), stream_(std::move(stream)) {}
  ~S3Output() override {
    // Arrow would finish the upload of a stream that is merely destroyed.
    if (!stream_->closed()) std::ignore = stream_->Abort();
  }

  void Write(std::string_view bytes) override { Check(stream_->Write(bytes), "write", url_); }
  void Commit() override { Check(stream_->Close(), "write", url_); }

 private:
  std::string url_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
};

class S3Store : public ObjectStore {
 public:
  S3Store() {
    const std::string scheme(kS3Scheme);
    Check(arrow::fs::EnsureS3Initialized(), "set up", scheme);
    files_ = Take(arrow::fs::S3FileSystem::Make(OptionsFromEnvironment()), "set up", scheme);
  }

  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) override {
    arrow::fs::FileInfo info(KeyOf(url), arrow::fs::FileType::File);
    if (size) info.set_size(*size);
    return std::make_unique<S3Input>(url, Take(files_->OpenInputFile(info), "open", url));
  }

  std::unique_ptr<OutputFile> Create(const std::string& url) override {
    return std::make_unique<S3Output>(url, Take(files_->OpenOutputStream(KeyOf(url)), "create", url));
  }

  void Delete(const std::string& url) override {
    const arrow::Status status = files_->DeleteFile(KeyOf(url));
    if (status.message().find("Path does not exist") == std::string::npos) Check(status, "delete", url);
  }

 private:
  std::shared_ptr<arrow::fs::S3FileSystem> files_;
};

}  // namespace

std::unique_ptr<ObjectStore> MakeS3Store() { return std::make_unique<S3Store>(); }

}  // namespace firn::storage
