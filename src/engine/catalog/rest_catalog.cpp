#include "engine/catalog/rest_catalog.h"

#include <format>

#include "common/error.h"
#include "common/numbers.h"
#include "common/text.h"
#include "common/url.h"
#include "protocol/wire.h"

namespace firn::engine {
namespace {

using nlohmann::json;
using storage::StoreProperties;

constexpr char kEndpointHint[] = "Check the server's option rest_endpoint, which is the URL before /v1/config.";

std::string WithSlash(const std::string& url) { return url.ends_with('/') ? url : url + "/"; }

const json& Member(const json& object, const char* name) {
  static const json absent;
  return object.is_object() && object.contains(name) ? object[name] : absent;
}

std::string TextOf(const json& value) { return value.is_string() ? value.get<std::string>() : ""; }

void Overlay(StoreProperties& properties, const json& more) {
  for (const auto& [name, value] : more.items()) {
    if (value.is_string()) properties[name] = value;
  }
}

bool HasCredentials(const StoreProperties& properties) {
  return std::ranges::any_of(properties, [](const auto& entry) {
    return entry.first == "s3.access-key-id" || entry.first == "gcs.oauth2.token" ||
           entry.first.starts_with("adls.sas-token.");
  });
}

// The vended credentials in a LoadTableResult, and their earliest expiry. `general` is the catalog's configuration.
storage::Lease LeaseIn(const json& result, StoreProperties general) {
  storage::Lease lease;
  Overlay(general, Member(result, "config"));
  for (const json& entry : Member(result, "storage-credentials")) {
    StoreProperties& properties = lease.by_prefix[TextOf(Member(entry, "prefix"))];
    properties = general;
    Overlay(properties, Member(entry, "config"));
  }
  if (HasCredentials(general)) lease.by_prefix.try_emplace("", general);
  for (const auto& [prefix, properties] : lease.by_prefix) {
    for (const auto& [name, value] : properties) {
      const int64_t millis = name.find("-expires-at") != std::string::npos ? ParseWholeNumber(value).value_or(0) : 0;
      if (millis <= 0 || millis > int64_t{1} << 42) continue;
      lease.expiry = std::min(lease.expiry, std::chrono::system_clock::time_point(std::chrono::milliseconds(millis)));
    }
  }
  return lease;
}

}  // namespace

RestCatalog& RestCatalog::For(const protocol::CatalogAccess& access) {
  static std::mutex mutex;
  static std::map<std::string, RestCatalog> clients;
  const std::lock_guard lock(mutex);
  return clients.try_emplace(std::string(protocol::Encode(access).view()), access).first->second;
}

json RestCatalog::ParseResponse(const HttpResponse& response, const std::string& subject) const {
  // Copying or dumping JSON recurses, so values nested deeply enough to overflow the stack are dropped.
  json body = json::parse(
      response.body, [](int depth, json::parse_event_t, const json&) { return depth < 200; },
      /*allow_exceptions=*/false);
  if (response.status == 200 && body.is_object()) return body;
  std::string reason = TextOf(Member(Member(body, "error"), "message")) + TextOf(Member(body, "error_description"));
  if (reason.empty()) reason = TextOf(Member(body, "error"));
  // A catalog may echo the request in its error, and a secret must not reach our message or the server's log.
  for (const std::string& secret : {access_.client_secret, PercentEncoded(access_.client_secret), access_.token}) {
    if (!secret.empty() && reason.find(secret) != std::string::npos) reason.clear();
  }
  Error error(sqlstate::kIoError,
              std::format("the REST catalog at {} did not give {}", Quoted(access_.endpoint), subject),
              std::format("It answered with status {}{}{}", response.status,
                          response.status == 200 ? ", but not with JSON" : "",
                          reason.empty() ? "." : ": " + Sentence(Utf8Prefix(reason, 500))),
              kEndpointHint);
  const bool is_about_table = subject.starts_with("table");
  if (response.status == 401 || response.status == 419 || (response.status == 400 && subject == "a token")) {
    error.code = sqlstate::kInvalidAuthorization;
    error.hint = "Check client_id and client_secret, or token, in your user mapping for the server.";
  } else if (response.status == 403) {
    error.code = sqlstate::kInsufficientPrivilege;
    error.hint = "Ask the catalog's administrator for access.";
  } else if (response.status == 404 && is_about_table) {
    error.code = sqlstate::kUndefinedTable;
    error.hint = "Check the options catalog_name, catalog_namespace and catalog_table_name.";
  }
  throw error;
}

std::string RestCatalog::Token(const std::string& refused) {
  if (access_.client_secret.empty()) return access_.token;
  const auto now = std::chrono::steady_clock::now();
  if (const std::lock_guard lock(mutex_); token_ != refused && now < renew_token_at_) return token_;
  const std::string form = std::format("grant_type=client_credentials&client_id={}&client_secret={}&scope={}",
                                       PercentEncoded(access_.client_id), PercentEncoded(access_.client_secret),
                                       PercentEncoded(access_.scope.empty() ? "catalog" : access_.scope));
  const std::string url =
      access_.oauth_endpoint.empty() ? WithSlash(access_.endpoint) + "v1/oauth/tokens" : access_.oauth_endpoint;
  const json grant = ParseResponse(SendHttp({.url = url, .form = form}), "a token");
  const json& lifetime = Member(grant, "expires_in");
  const double seconds = std::clamp(lifetime.is_number() ? lifetime.get<double>() : 3600, 0.0, 1e6);
  const std::lock_guard lock(mutex_);
  renew_token_at_ = now + std::chrono::milliseconds(static_cast<int64_t>(seconds * 900));  // At 90% of its lifetime.
  token_ = TextOf(Member(grant, "access_token"));
  return token_;
}

json RestCatalog::Get(HttpRequest request, const std::string& subject) {
  request.headers.emplace_back("Accept: application/json");
  const auto send = [&](const std::string& token) {
    HttpRequest signed_request = request;
    if (!token.empty()) signed_request.headers.push_back("Authorization: Bearer " + token);
    return SendHttp(signed_request);
  };
  const std::string token = Token("");
  HttpResponse response = send(token);
  if ((response.status == 401 || response.status == 419) && !access_.client_secret.empty())
    response = send(Token(token));
  return ParseResponse(response, subject);
}

RestCatalog::Configuration RestCatalog::Configure() {
  if (const std::lock_guard lock(mutex_); configuration_) return *configuration_;
  const std::string query = access_.warehouse.empty() ? "" : "?warehouse=" + PercentEncoded(access_.warehouse);
  const json answer = Get({WithSlash(access_.endpoint) + "v1/config" + query}, "its configuration");
  StoreProperties properties = {{"namespace-separator", "%1F"}};
  Overlay(properties, Member(answer, "defaults"));
  properties["uri"] = access_.endpoint;
  Overlay(properties, Member(answer, "overrides"));
  const std::string prefix = properties["prefix"].empty() ? "" : WithSlash(properties["prefix"]);
  const std::lock_guard lock(mutex_);
  return configuration_.emplace(WithSlash(properties["uri"]) + "v1/" + prefix + "namespaces/",
                                properties["namespace-separator"], properties);
}

RestCatalog::LoadedTable RestCatalog::Load(const protocol::CatalogEntry& table) {
  const Configuration configuration = Configure();
  std::vector<std::string> levels = Split(table.name_space, '.');
  for (std::string& level : levels) level = PercentEncoded(level);
  HttpRequest request{configuration.namespaces_url + Join(levels, configuration.separator) + "/tables/" +
                      PercentEncoded(table.name)};
  if (table.wants_credentials) request.headers.emplace_back("X-Iceberg-Access-Delegation: vended-credentials");
  const std::string subject = "table " + Quoted(table.name_space + "." + table.name);
  json result;
  try {
    result = Get(request, subject);
  } catch (const Error&) {
    const std::lock_guard lock(mutex_);
    configuration_.reset();  // The catalog may have changed its URL prefix, so the next call asks for it again.
    throw;
  }
  if (TextOf(Member(Member(result, "config"), "scan-planning-mode")) == "server") {
    throw Error(sqlstate::kFeatureNotSupported,
                subject + " requires scan planning by its catalog, which is not supported");
  }
  if (TextOf(Member(result, "metadata-location")).empty() || !Member(result, "metadata").is_object()) {
    throw Error(sqlstate::kIoError,
                std::format("the REST catalog at {} did not give {}", Quoted(access_.endpoint), subject),
                "Its answer lacks the table's metadata or metadata-location.", kEndpointHint);
  }
  return {TextOf(Member(result, "metadata-location")), Member(result, "metadata").dump(),
          table.wants_credentials ? LeaseIn(result, configuration.properties) : storage::Lease{}};
}

}  // namespace firn::engine
