#include "storage/cloud_stores.h"

#include "common/error.h"
#include "common/text.h"
#include "common/url.h"
#include "storage/arrow_store.h"
#include "storage/cloud_options.h"
#include "storage/s3_keys.h"

namespace firn::storage {
namespace {

constexpr double kConnectTimeoutSeconds = 5;
constexpr int kRetries = 6;
constexpr int64_t kFirstPauseMilliseconds = 50;

double stall_timeout_seconds = 0;

class BackOff : public arrow::fs::S3RetryStrategy {
 public:
  bool ShouldRetry(const AWSErrorDetail& error, int64_t retries) override {
    // Each try is signed anew, by which time the SDK may have fresh credentials.
    const bool is_transient = error.should_retry || error.exception_name == "ExpiredToken";
    return is_transient && retries < kRetries;
  }

  // With jitter, so that throttled requests do not come back together.
  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/, int64_t retries) override {
    const int64_t pause = kFirstPauseMilliseconds << std::min<int64_t>(retries, kRetries);
    return pause + pause * static_cast<unsigned char>(RandomBytes(1)[0]) / 512;
  }
};

template <class T>
T Take(arrow::Result<T> result, const std::string& url) {
  CheckSetUp(result.status(), url);
  return std::move(result).ValueUnsafe();
}

std::string HintOr(const std::string& hint, const std::string& variables) {
  return !hint.empty() ? hint
                       : "Check that the bucket exists, and the server's " + variables +
                             ", or give credentials in a user mapping of firn_store. firn.check_setup() tries them.";
}

std::unique_ptr<ObjectStore> MakeS3(const std::string& url, const StoreProperties& properties,
                                    const std::string& hint) {
  CheckSetUp(arrow::fs::EnsureS3Initialized(), url);
  auto options = S3OptionsFor(properties);
  options.connect_timeout = kConnectTimeoutSeconds;
  options.request_timeout = stall_timeout_seconds;
  options.retry_strategy = std::make_shared<BackOff>();
  options.allow_delayed_open = true;  // A small file is then one request, not three.
  options.background_writes = false;  // Background uploads queue without a bound on memory.
  const std::string advice = HintOr(hint, "AWS_ENDPOINT_URL, AWS_REGION and credentials");
  return WithS3Keys(MakeArrowStore(Take(arrow::fs::S3FileSystem::Make(options), url), AfterScheme, advice), options,
                    advice);
}

std::unique_ptr<ObjectStore> MakeGcs(const std::string& url, const StoreProperties& properties,
                                     const std::string& hint) {
  auto options = GcsOptionsFor(properties);
  options.retry_limit_seconds = stall_timeout_seconds;
  return MakeArrowStore(Take(arrow::fs::GcsFileSystem::Make(options), url), AfterScheme,
                        HintOr(hint, "GOOGLE_APPLICATION_CREDENTIALS"));
}

std::unique_ptr<ObjectStore> MakeAzure(const std::string& url, const StoreProperties& properties,
                                       const std::string& hint) {
  auto options = AzureOptionsFor(url, properties);
  options.background_writes = false;
  return MakeArrowStore(
      Take(arrow::fs::AzureFileSystem::Make(options), url), [](const std::string& file) { return AzureUrl(file).key; },
      HintOr(hint, "AZURE_STORAGE_CONNECTION_STRING or other credentials"));
}

}  // namespace

void SetStallTimeout(int seconds) { stall_timeout_seconds = seconds; }

std::string CloudStoreName(const std::string& url) {
  const std::string_view scheme = SchemeOf(url);
  if (scheme == "s3" || scheme == "gs") return std::string(scheme);
  if (IsAzureScheme(scheme)) return "azure " + AzureUrl(url).host;
  throw Error(sqlstate::kFeatureNotSupported, "locations of the kind " + Quoted(scheme) + " are not supported", {},
              "Use a local path, or an s3://, gs://, az:// or abfss:// URL.");
}

std::unique_ptr<ObjectStore> MakeCloudStore(const std::string& url, const StoreProperties& properties,
                                            const std::string& hint) {
  const std::string name = CloudStoreName(url);
  if (name == "s3") return MakeS3(url, properties, hint);
  if (name == "gs") return MakeGcs(url, properties, hint);
  return MakeAzure(url, properties, hint);
}

}  // namespace firn::storage
