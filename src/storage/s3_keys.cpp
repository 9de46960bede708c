#include "storage/s3_keys.h"

#include <arrow/filesystem/s3fs.h>
#include <aws/core/client/RetryStrategy.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>

#include <format>

#include "common/error.h"
#include "common/text.h"
#include "storage/cloud_options.h"

namespace firn::storage {
namespace {

using AwsError = Aws::Client::AWSError<Aws::Client::CoreErrors>;

class ArrowsRetries : public Aws::Client::RetryStrategy {
 public:
  explicit ArrowsRetries(std::shared_ptr<arrow::fs::S3RetryStrategy> rule) : rule_(std::move(rule)) {}

  bool ShouldRetry(const AwsError& error, long retries) const override {
    return rule_->ShouldRetry(Detail(error), retries);
  }
  long CalculateDelayBeforeNextRetry(const AwsError& error, long retries) const override {
    return rule_->CalculateDelayBeforeNextRetry(Detail(error), retries);
  }

 private:
  static arrow::fs::S3RetryStrategy::AWSErrorDetail Detail(const AwsError& error) {
    return {.exception_name = error.GetExceptionName(), .should_retry = error.ShouldRetry()};
  }

  std::shared_ptr<arrow::fs::S3RetryStrategy> rule_;
};

class KeyClient {
 public:
  KeyClient(const arrow::fs::S3Options& options, std::string hint)
      : client_(options.credentials_provider, nullptr, ConfigurationFor(options)), hint_(std::move(hint)) {
    Aws::Http::SetPreservePathSeparators(true);
  }

  template <class Request>
  static Request For(const std::string& url) {
    const std::string path = AfterScheme(url);
    const size_t slash = path.find('/');
    return Request().WithBucket(path.substr(0, slash)).WithKey(path.substr(slash + 1));
  }

  auto Take(auto outcome, const char* action, const std::string& url) const {
    if (outcome.IsSuccess()) return outcome.GetResultWithOwnership();
    const auto status = static_cast<int>(outcome.GetError().GetResponseCode());
    const char* code = status == 404 ? sqlstate::kUndefinedFile : sqlstate::kIoError;
    throw Error(status == 400 || status == 403 ? sqlstate::kInsufficientPrivilege : code,
                std::format("could not {} {}", action, Quoted(url)), Sentence(outcome.GetError().GetMessage()), hint_);
  }

  const Aws::S3::S3Client* operator->() const { return &client_; }

 private:
  static Aws::S3::S3ClientConfiguration ConfigurationFor(const arrow::fs::S3Options& options) {
    Aws::S3::S3ClientConfiguration configuration(Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
    if (!options.region.empty()) configuration.region = options.region;
    configuration.endpointOverride = options.endpoint_override;
    configuration.scheme = options.scheme == "http" ? Aws::Http::Scheme::HTTP : Aws::Http::Scheme::HTTPS;
    configuration.useVirtualAddressing = options.endpoint_override.empty() || options.force_virtual_addressing;
    configuration.connectTimeoutMs = static_cast<long>(options.connect_timeout * 1000);
    configuration.requestTimeoutMs = static_cast<long>(options.request_timeout * 1000);
    configuration.retryStrategy = std::make_shared<ArrowsRetries>(options.retry_strategy);
    return configuration;
  }

  Aws::S3::S3Client client_;
  std::string hint_;
};

class KeyInput : public InputFile {
 public:
  KeyInput(std::shared_ptr<const KeyClient> client, std::string url, std::optional<int64_t> size)
      : client_(std::move(client)), url_(std::move(url)), size_(size.value_or(0)) {
    if (size) return;
    const auto head =
        client_->Take((*client_)->HeadObject(KeyClient::For<Aws::S3::Model::HeadObjectRequest>(url_)), "open", url_);
    size_ = head.GetContentLength();
    etag_ = head.GetETag();
  }

  int64_t size() const override { return size_; }
  std::string version() const override { return std::to_string(size_) + etag_; }

  void ReadAt(int64_t offset, int64_t count, void* out) override {
    if (count == 0) return;
    auto request = KeyClient::For<Aws::S3::Model::GetObjectRequest>(url_);
    request.SetRange(std::format("bytes={}-{}", offset, offset + count - 1));
    const auto object = client_->Take((*client_)->GetObject(request), "read", url_);
    if (!object.GetBody().read(static_cast<char*>(out), count)) throw DamagedFile(url_, "it ends early");
  }

 private:
  std::shared_ptr<const KeyClient> client_;
  std::string url_;
  int64_t size_;
  std::string etag_;
};

bool HasEmptyPart(const std::string& url) { return AfterScheme(url).find("//") != std::string::npos; }

std::string WithoutEmptyPart(const std::string& url) {
  if (!HasEmptyPart(url)) return url;
  throw Error(sqlstate::kInvalidParameterValue, "invalid location " + Quoted(url),
              "A key with two slashes in a row can be read, but not written or listed.", "Leave one of them out.");
}

class KeyStore : public ObjectStore {
 public:
  KeyStore(std::unique_ptr<ObjectStore> rest, std::shared_ptr<const KeyClient> client)
      : rest_(std::move(rest)), client_(std::move(client)) {}

  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) override {
    return HasEmptyPart(url) ? std::make_unique<KeyInput>(client_, url, size) : rest_->Open(url, size);
  }
  std::unique_ptr<OutputFile> Create(const std::string& url) override { return rest_->Create(WithoutEmptyPart(url)); }
  std::unique_ptr<OutputFile> Replace(const std::string& url) override { return rest_->Replace(WithoutEmptyPart(url)); }
  std::vector<ListedFile> List(const std::string& folder, int depth) override {
    return rest_->List(WithoutEmptyPart(folder), depth);
  }
  std::vector<std::string> ListFolders(const std::string& folder) override {
    return rest_->ListFolders(WithoutEmptyPart(folder));
  }

  void Delete(const std::string& url) override try {
    client_->Take((*client_)->DeleteObject(KeyClient::For<Aws::S3::Model::DeleteObjectRequest>(url)), "delete", url);
  } catch (const Error& error) {
    if (error.code != sqlstate::kUndefinedFile) throw;
  }

 private:
  std::unique_ptr<ObjectStore> rest_;
  std::shared_ptr<const KeyClient> client_;
};

}  // namespace

std::unique_ptr<ObjectStore> WithS3Keys(std::unique_ptr<ObjectStore> rest, const arrow::fs::S3Options& options,
                                        std::string hint) {
  return std::make_unique<KeyStore>(std::move(rest), std::make_shared<const KeyClient>(options, std::move(hint)));
}

}  // namespace firn::storage
