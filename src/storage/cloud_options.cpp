#include "storage/cloud_options.h"

#include <algorithm>
#include <azure/core/credentials/credentials.hpp>
#include <cstdlib>

#include "common/error.h"
#include "common/text.h"
#include "common/url.h"

// Arrow has no call that takes a bearer token, but its options let in a class of this name.
class arrow::fs::TestAzureOptions {
 public:
  static void SetCredential(AzureOptions& options,
                            std::shared_ptr<Azure::Core::Credentials::TokenCredential> credential) {
    options.token_credential_ = std::move(credential);
  }
};

namespace firn::storage {
namespace {

constexpr char kPublicAzure[] = "core.windows.net";

// A property, or else the first of these environment variables that is set.
std::string Setting(const StoreProperties& properties, const std::string& name,
                    std::initializer_list<const char*> variables = {}) {
  if (const auto found = properties.find(name); found != properties.end()) return found->second;
  for (const char* variable : variables) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != 0) return value;
  }
  return {};
}

// Whoever gave the token renews it, with a new store.
class FixedToken : public Azure::Core::Credentials::TokenCredential {
 public:
  explicit FixedToken(std::string token) : TokenCredential("adls.token"), token_(std::move(token)) {}

  Azure::Core::Credentials::AccessToken GetToken(const Azure::Core::Credentials::TokenRequestContext& /*request*/,
                                                 const Azure::Core::Context& /*context*/) const override {
    return {token_, std::chrono::system_clock::now() + std::chrono::hours(1)};
  }

 private:
  std::string token_;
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

// The domain of the cloud that a host is in. Credentials go there, so a URL cannot lead to just any host.
std::string AzureCloudOf(const std::string& host, const std::string& own_cloud) {
  if (host.find('.') == std::string::npos) return own_cloud;
  for (const char* cloud :
       {own_cloud.c_str(), kPublicAzure, "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com"}) {
    if (AsciiLower(host).ends_with(std::string(".") + cloud)) return cloud;
  }
  throw Error(sqlstate::kFeatureNotSupported, Quoted(host) + " is in no cloud of Azure's that is known", {},
              "Name its cloud as EndpointSuffix in the server's AZURE_STORAGE_CONNECTION_STRING.");
}

void UseAzureEndpoint(const std::string& endpoint, arrow::fs::AzureOptions& options) {
  std::string authority = Split(AfterScheme(endpoint), '/').at(0);
  if (authority.starts_with(options.account_name + ".")) authority.erase(0, options.account_name.size());
  options.blob_storage_scheme = SchemeOf(endpoint);
  options.dfs_storage_scheme = SchemeOf(endpoint);
  options.blob_storage_authority = authority;
  if (!authority.starts_with('.')) options.dfs_storage_authority = authority;
}

}  // namespace

std::string AfterScheme(const std::string& url) { return url.substr(url.find("://") + 3); }

void CheckSetUp(const arrow::Status& status, const std::string& url) {
  if (status.ok()) return;
  throw Error(sqlstate::kIoError, "could not set up the store of " + Quoted(url), Sentence(status.message()));
}

AzureUrl::AzureUrl(const std::string& url) {
  const std::string rest = AfterScheme(url);
  const size_t slash = std::min(rest.find('/'), rest.size());
  const size_t at = std::min(rest.find('@'), slash);
  if (at < slash) host = rest.substr(at + 1, slash - at - 1);
  key = rest.substr(0, at) + rest.substr(slash);
}

arrow::fs::S3Options S3OptionsFor(const StoreProperties& properties) {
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
  // Arrow puts the bucket into the path if it is given an endpoint, and otherwise into the host's name.
  const std::string path_style = AsciiLower(Setting(properties, "s3.path-style-access"));
  options.force_virtual_addressing = path_style == "false";
  if (path_style == "true" && options.endpoint_override.empty() && !key.empty() && !options.region.empty())
    options.endpoint_override = "https://s3." + options.region + ".amazonaws.com";
  if (options.endpoint_override.starts_with("http://")) options.scheme = "http";
  return options;
}

arrow::fs::GcsOptions GcsOptionsFor(const StoreProperties& properties) {
  const std::string emulator = Setting({}, "", {"STORAGE_EMULATOR_HOST"});
  const std::string token = Setting(properties, "gcs.oauth2.token");
  auto options = emulator.empty() ? arrow::fs::GcsOptions::Defaults() : arrow::fs::GcsOptions::Anonymous();
  if (!token.empty()) options = arrow::fs::GcsOptions::FromAccessToken(token, arrow::fs::TimePoint::max());
  if (!emulator.empty()) {
    options.scheme = emulator.starts_with("https://") ? "https" : "http";
    options.endpoint_override = SchemeOf(emulator).empty() ? emulator : AfterScheme(emulator);
  }
  return options;
}

arrow::fs::AzureOptions AzureOptionsFor(const std::string& url, const StoreProperties& properties) {
  const std::string host = AzureUrl(url).host;
  StoreProperties connection = AzureConnectionString();
  const std::string own_account = Setting(connection, "AccountName", {"AZURE_STORAGE_ACCOUNT"});
  const std::string own_cloud = connection.try_emplace("EndpointSuffix", kPublicAzure).first->second;
  const std::string cloud = AzureCloudOf(host, own_cloud);
  arrow::fs::AzureOptions options;
  options.account_name = host.empty() ? own_account : host.substr(0, host.find('.'));
  options.blob_storage_authority = ".blob." + cloud;
  options.dfs_storage_authority = ".dfs." + cloud;
  if (options.account_name.empty()) {
    throw Error(sqlstate::kInvalidParameterValue, "no Azure account is known for " + Quoted(url), {},
                "Use abfss://container@account.dfs.core.windows.net/path, or set the server's AZURE_STORAGE_ACCOUNT.");
  }
  // The endpoint, key and SAS token in the server's environment are for the account and the cloud that are named there.
  // A connection string may name its cloud by its endpoint alone.
  const std::string endpoint = Setting(connection, "BlobEndpoint");
  const bool is_own = (own_account.empty() || options.account_name == own_account) &&
                      (cloud == own_cloud || endpoint.find(".blob." + cloud) != std::string::npos);
  if (is_own && !endpoint.empty()) UseAzureEndpoint(endpoint, options);
  std::string signature;
  for (const std::string& suffix : {"." + host, "." + options.account_name, std::string()}) {
    if (signature.empty()) signature = Setting(properties, "adls.sas-token" + suffix);
  }
  std::string key = Setting(properties, "adls.auth.shared-key.account.key");
  const std::string token = Setting(properties, "adls.token");
  if (is_own && signature.empty() && key.empty() && token.empty()) {
    key = Setting(connection, "AccountKey", {"AZURE_STORAGE_KEY"});
    signature = Setting(connection, "SharedAccessSignature", {"AZURE_STORAGE_SAS_TOKEN"});
  }
  if (!key.empty()) {
    CheckSetUp(options.ConfigureAccountKeyCredential(key), url);
  } else if (!signature.empty()) {
    CheckSetUp(options.ConfigureSASCredential(signature.starts_with('?') ? signature : "?" + signature), url);
  } else if (!token.empty()) {
    arrow::fs::TestAzureOptions::SetCredential(options, std::make_shared<FixedToken>(token));
  } else {
    CheckSetUp(options.ConfigureDefaultCredential(), url);
  }
  return options;
}

}  // namespace firn::storage
