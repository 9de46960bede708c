#include "storage/cloud_stores.h"

#include <arrow/filesystem/azurefs.h>
#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>
#include <cstdlib>

#include "common/error.h"
#include "common/text.h"
#include "common/url.h"
#include "storage/arrow_store.h"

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

void Check(const arrow::Status& status, const std::string& url) {
  if (status.ok()) return;
  throw Error(sqlstate::kIoError, "could not set up the store of " + Quoted(url), Sentence(status.message()));
}

template <class T>
T Take(arrow::Result<T> result, const std::string& url) {
  Check(result.status(), url);
  return std::move(result).ValueUnsafe();
}

// A property, or else the first of these environment variables that is set.
std::string Setting(const StoreProperties& properties, const std::string& name,
                    std::initializer_list<const char*> variables = {}) {
  if (const auto found = properties.find(name); found != properties.end()) return found->second;
  for (const char* variable : variables) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != 0) return value;
  }
  return {};
}

std::string HintOr(const std::string& hint, const std::string& variables) {
  return !hint.empty() ? hint
                       : "Check that the bucket exists, and the server's " + variables +
                             ", or give credentials in a user mapping of firn_store. firn.check_setup() tries them.";
}

std::string AfterScheme(const std::string& url) { return url.substr(url.find("://") + 3); }

std::unique_ptr<ObjectStore> MakeS3(const std::string& url, const StoreProperties& properties,
                                    const std::string& hint) {
  Check(arrow::fs::EnsureS3Initialized(), url);
  const std::string key = Setting(properties, "s3.access-key-id");
  auto options = key.empty() ? arrow::fs::S3Options::Defaults()
                             : arrow::fs::S3Options::FromAccessKey(key, Setting(properties, "s3.secret-access-key"),
                                                                   Setting(properties, "s3.session-token"));
  options.region = Setting(properties, properties.contains("s3.region") ? "s3.region" : "client.region",
                           {"AWS_REGION", "AWS_DEFAULT_REGION"});
  // Without an access key in `properties`, requests are signed with the server's own. Those must never go to an
  // endpoint that a user or a catalog chose, so "s3.endpoint" is ignored then.
  options.endpoint_override =
      Setting(key.empty() ? StoreProperties{} : properties, "s3.endpoint", {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (options.endpoint_override.starts_with("http://")) options.scheme = "http";
  options.connect_timeout = kConnectTimeoutSeconds;
  options.request_timeout = stall_timeout_seconds;
  options.retry_strategy = std::make_shared<BackOff>();
  options.allow_delayed_open = true;  // A small file is then one request, not three.
  options.background_writes = false;  // Background uploads queue without a bound on memory.
  return MakeArrowStore(Take(arrow::fs::S3FileSystem::Make(options), url), AfterScheme,
                        HintOr(hint, "AWS_ENDPOINT_URL, AWS_REGION and credentials"));
}

arrow::fs::GcsOptions GcsOptionsFor(const std::string& token, bool is_emulated) {
  if (!token.empty()) return arrow::fs::GcsOptions::FromAccessToken(token, arrow::fs::TimePoint::max());
  return is_emulated ? arrow::fs::GcsOptions::Anonymous() : arrow::fs::GcsOptions::Defaults();
}

std::unique_ptr<ObjectStore> MakeGcs(const std::string& url, const StoreProperties& properties,
                                     const std::string& hint) {
  const std::string emulator = Setting({}, "", {"STORAGE_EMULATOR_HOST"});
  auto options = GcsOptionsFor(Setting(properties, "gcs.oauth2.token"), /*is_emulated=*/!emulator.empty());
  if (!emulator.empty()) {
    options.scheme = emulator.starts_with("https://") ? "https" : "http";
    options.endpoint_override = SchemeOf(emulator).empty() ? emulator : AfterScheme(emulator);
  }
  options.retry_limit_seconds = stall_timeout_seconds;
  return MakeArrowStore(Take(arrow::fs::GcsFileSystem::Make(options), url), AfterScheme,
                        HintOr(hint, "GOOGLE_APPLICATION_CREDENTIALS"));
}

// abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH, or az://CONTAINER/PATH in the environment's account.
struct AzureUrl {
  explicit AzureUrl(const std::string& url) {
    const std::string rest = AfterScheme(url);
    const size_t slash = std::min(rest.find('/'), rest.size());
    const size_t at = std::min(rest.find('@'), slash);
    if (at < slash) host = rest.substr(at + 1, slash - at - 1);
    key = rest.substr(0, at) + rest.substr(slash);
  }

  std::string host;
  std::string key;
};

StoreProperties AzureConnectionString() {
  StoreProperties parts;
  for (const std::string& part : Split(Setting({}, "", {"AZURE_STORAGE_CONNECTION_STRING"}), ';')) {
    if (const size_t equals = part.find('='); equals != std::string::npos) {
      parts[part.substr(0, equals)] = part.substr(equals + 1);
    }
  }
  return parts;
}

std::unique_ptr<ObjectStore> MakeAzure(const std::string& url, const StoreProperties& properties,
                                       const std::string& hint) {
  const std::string host = AzureUrl(url).host;
  const StoreProperties connection = AzureConnectionString();
  const std::string own_account = Setting(connection, "AccountName", {"AZURE_STORAGE_ACCOUNT"});
  arrow::fs::AzureOptions options;
  options.account_name = host.empty() ? own_account : host.substr(0, host.find('.'));
  options.background_writes = false;
  if (options.account_name.empty()) {
    throw Error(sqlstate::kInvalidParameterValue, "no Azure account is known for " + Quoted(url), {},
                "Use abfss://container@account.dfs.core.windows.net/path, or set the server's AZURE_STORAGE_ACCOUNT.");
  }
  // The endpoint, key and SAS token in the server's environment are not used for another account than the one named
  // there.
  const bool is_own = own_account.empty() || options.account_name == own_account;
  if (const std::string endpoint = Setting(connection, "BlobEndpoint"); is_own && !endpoint.empty()) {
    std::string authority = Split(AfterScheme(endpoint), '/').at(0);
    if (authority.starts_with(own_account + ".")) authority.erase(0, own_account.size());
    options.blob_storage_scheme = SchemeOf(endpoint);
    options.dfs_storage_scheme = SchemeOf(endpoint);
    options.blob_storage_authority = authority;
    if (!authority.starts_with('.')) options.dfs_storage_authority = authority;
  }
  std::string signature;
  for (const std::string& suffix : {"." + host, "." + options.account_name, std::string()}) {
    if (signature.empty()) signature = Setting(properties, "adls.sas-token" + suffix);
  }
  std::string key = Setting(properties, "adls.auth.shared-key.account.key");
  if (is_own && signature.empty() && key.empty()) {
    key = Setting(connection, "AccountKey", {"AZURE_STORAGE_KEY"});
    signature = Setting(connection, "SharedAccessSignature", {"AZURE_STORAGE_SAS_TOKEN"});
  }
  if (!key.empty()) {
    Check(options.ConfigureAccountKeyCredential(key), url);
  } else if (!signature.empty()) {
    Check(options.ConfigureSASCredential(signature.starts_with('?') ? signature : "?" + signature), url);
  } else {
    Check(options.ConfigureDefaultCredential(), url);
  }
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
