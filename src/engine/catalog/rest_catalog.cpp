#include "engine/catalog/rest_catalog.h"

#include <format>

#include "common/error.h"
#include "common/json_shape.h"
#include "common/lru_cache.h"
#include "common/numbers.h"
#include "common/text.h"
#include "common/url.h"
#include "iceberg/limits.h"
#include "protocol/wire.h"

namespace firn::engine {
namespace {

using nlohmann::json;
using storage::StoreProperties;

constexpr char kEndpointHint[] = "Check the server's option rest_endpoint, which is the URL before /v1/config.";

constexpr char kJsonBody[] = "Content-Type: application/json";
constexpr size_t kLoadedTablesBytes = 32 << 20;
constexpr std::chrono::minutes kLeastLeaseLeft(15);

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
    return entry.first == "s3.access-key-id" || entry.first == "gcs.oauth2.token" || entry.first == "adls.token" ||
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

// A catalog of AWS's vends nothing, and expects its files to be reached with the keys that sign its requests.
storage::Lease LeaseOf(const protocol::RequestSigning& signing) {
  return {{{"s3://",
            {{"s3.access-key-id", signing.access_key_id},
             {"s3.secret-access-key", signing.secret_access_key},
             {"s3.session-token", signing.session_token},
             {"s3.region", signing.region}}}}};
}

// An answer of "not modified" brings no new credentials.
bool WillLast(const storage::Lease& lease) {
  using Clock = std::chrono::system_clock;
  return lease.by_prefix.empty() ||
         (lease.expiry != Clock::time_point::max() && lease.expiry > Clock::now() + kLeastLeaseLeft);
}

// Null if it is none, or is nested so deeply that copying it would overflow the stack.
json ParseBody(const std::string& body) {
  if (JsonShape::Of(body).depth > iceberg::kMaxJsonDepth) return nullptr;
  return json::parse(body, nullptr, /*allow_exceptions=*/false);
}

std::string InWords(const CatalogAction& action) {
  switch (action.kind) {
    case CatalogAction::kGiveToken:
      return "give a token";
    case CatalogAction::kGiveConfiguration:
      return "give its configuration";
    case CatalogAction::kLoad:
      return "give " + action.table;
    case CatalogAction::kCreate:
      return "create " + action.table;
    case CatalogAction::kCommit:
      break;
  }
  return "commit to " + action.table;
}

}  // namespace

std::string DescriptionOf(const protocol::CatalogEntry& table) {
  return "table " + Quoted(table.name_space + "." + table.name);
}

RestCatalog& RestCatalog::For(const protocol::CatalogAccess& access) {
  static std::mutex mutex;
  static std::map<std::string, RestCatalog> clients;
  const std::lock_guard lock(mutex);
  return clients.try_emplace(std::string(protocol::Encode(access).view()), access).first->second;
}

Error RestCatalog::FailureOf(const HttpResponse& response, const CatalogAction& action) const {
  if (response.status == 0) {
    return {sqlstate::kIoError, "could not reach the REST catalog at " + Quoted(access_.endpoint),
            Sentence(response.failure), "Check the server's option rest_endpoint."};
  }
  const json body = ParseBody(response.body);
  std::string reason = TextOf(Member(Member(body, "error"), "message")) + TextOf(Member(body, "error_description"));
  if (reason.empty()) reason = TextOf(Member(body, "error")) + TextOf(Member(body, "message"));
  // A catalog may echo the request in its error, and a secret must not reach our message or the server's log.
  for (const std::string& secret :
       {access_.client_secret, PercentEncoded(access_.client_secret), access_.token, access_.signing.session_token}) {
    if (!secret.empty() && reason.find(secret) != std::string::npos) reason.clear();
  }
  Error error(sqlstate::kIoError,
              std::format("the REST catalog at {} did not {}", Quoted(access_.endpoint), InWords(action)),
              std::format("It answered with status {}{}{}", response.status,
                          response.status == 200 ? ", but not with JSON" : "",
                          reason.empty() ? "." : ": " + Sentence(Utf8Prefix(reason, 500))),
              kEndpointHint);
  const bool creates = action.kind == CatalogAction::kCreate;
  const bool changes = creates || action.kind == CatalogAction::kCommit;
  if (response.status == 401 || response.status == 419 ||
      (response.status == 400 && action.kind == CatalogAction::kGiveToken)) {
    error.code = sqlstate::kInvalidAuthorization;
    error.hint = "Check client_id and client_secret, or token, in your user mapping for the server.";
  } else if (response.status == 403) {
    error.code = sqlstate::kInsufficientPrivilege;
    error.hint = "Ask the catalog's administrator for access.";
  } else if (response.status == 404 && (changes || action.kind == CatalogAction::kLoad)) {
    error.code = creates ? sqlstate::kInvalidSchemaName : sqlstate::kUndefinedTable;
    error.hint = "Check the options catalog_name, catalog_namespace and catalog_table_name.";
  } else if (response.status == 409 && creates) {
    error.code = sqlstate::kDuplicateTable;
    error.hint = "To use the table that is there, give an empty list of columns.";
  } else if (response.status == 400 && changes) {
    error.code = sqlstate::kInvalidParameterValue;
    error.hint = "Change what the catalog objects to.";
  }
  return error;
}

json RestCatalog::ParseResponse(const HttpResponse& response, const CatalogAction& action) const {
  json body = response.status == 200 ? ParseBody(response.body) : json();
  if (!body.is_object()) throw FailureOf(response, action);
  return body;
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
  const json grant =
      ParseResponse(SendHttp({.url = url, .body = form, .body_is_secret = true}), {CatalogAction::kGiveToken});
  const json& lifetime = Member(grant, "expires_in");
  const double seconds = std::clamp(lifetime.is_number() ? lifetime.get<double>() : 3600, 0.0, 1e6);
  const std::lock_guard lock(mutex_);
  renew_token_at_ = now + std::chrono::milliseconds(static_cast<int64_t>(seconds * 900));  // At 90% of its lifetime.
  token_ = TextOf(Member(grant, "access_token"));
  return token_;
}

HttpResponse RestCatalog::Send(HttpRequest request, bool may_repeat) {
  request.headers.emplace_back("Accept: application/json");
  request.signing = access_.signing;
  const auto send = [&] {
    if (request.signing.service.empty()) request.bearer_token = Token(request.bearer_token);
    return may_repeat ? SendHttp(request) : SendHttpOnce(request);
  };
  HttpResponse response = send();
  return (response.status == 401 || response.status == 419) && !access_.client_secret.empty() ? send() : response;
}

RestCatalog::Configuration RestCatalog::Configure() {
  if (const std::lock_guard lock(mutex_); configuration_) return *configuration_;
  const std::string query = access_.warehouse.empty() ? "" : "?warehouse=" + PercentEncoded(access_.warehouse);
  const json answer = ParseResponse(Send({WithSlash(access_.endpoint) + "v1/config" + query}, /*may_repeat=*/true),
                                    {CatalogAction::kGiveConfiguration});
  StoreProperties properties = {{"namespace-separator", "%1F"}};
  Overlay(properties, Member(answer, "defaults"));
  properties["uri"] = access_.endpoint;
  Overlay(properties, Member(answer, "overrides"));
  const std::string prefix = properties["prefix"].empty() ? "" : WithSlash(properties["prefix"]);
  const std::lock_guard lock(mutex_);
  return configuration_.emplace(WithSlash(properties["uri"]) + "v1/" + prefix + "namespaces/",
                                properties["namespace-separator"], properties);
}

HttpRequest RestCatalog::RequestForTables(const protocol::CatalogEntry& table) {
  const Configuration configuration = Configure();
  std::vector<std::string> levels = Split(table.name_space, '.');
  for (std::string& level : levels) level = PercentEncoded(level);
  HttpRequest request{configuration.namespaces_url + Join(levels, configuration.separator) + "/tables"};
  if (table.wants_credentials) request.headers.emplace_back("X-Iceberg-Access-Delegation: vended-credentials");
  return request;
}

RestCatalog::LoadedTable RestCatalog::ParseTable(const protocol::CatalogEntry& table, const HttpResponse& response,
                                                 const CatalogAction& action) {
  const json result = ParseResponse(response, action);
  if (TextOf(Member(Member(result, "config"), "scan-planning-mode")) == "server") {
    throw Error(sqlstate::kFeatureNotSupported,
                DescriptionOf(table) + " requires scan planning by its catalog, which is not supported");
  }
  const json& metadata = Member(result, "metadata");
  LoadedTable loaded{CanonicalUrl(TextOf(Member(result, "metadata-location"))), metadata.dump(),
                     CanonicalFolder(TextOf(Member(metadata, "location")))};
  if (!metadata.is_object() || (loaded.metadata_location.empty() && action.kind != CatalogAction::kCreate)) {
    throw Error(sqlstate::kIoError,
                std::format("the REST catalog at {} did not {}", Quoted(access_.endpoint), InWords(action)),
                "Its answer lacks the table's metadata or metadata-location.", kEndpointHint);
  }
  if (table.wants_credentials) loaded.credentials = LeaseIn(result, Configure().properties);
  if (table.wants_credentials && loaded.credentials.by_prefix.empty() && !access_.signing.service.empty())
    loaded.credentials = LeaseOf(access_.signing);
  return loaded;
}

// A table is loaded for each statement, and a long history takes a second to parse. So this asks for little of that,
// and parses an answer only if it is new.
RestCatalog::SharedTable RestCatalog::Load(const protocol::CatalogEntry& table, bool renews_credentials) try {
  static LruCache<LoadedTable> earlier_answers(kLoadedTablesBytes);
  const std::string key(protocol::Encode(table).view());
  SharedTable earlier = earlier_answers.Find(key);
  HttpRequest request = RequestForTables(table);
  request.url += "/" + PercentEncoded(table.name) + "?snapshots=refs";
  if (earlier && !earlier->etag.empty() && !renews_credentials && WillLast(earlier->credentials))
    request.headers.push_back("If-None-Match: " + earlier->etag);
  const HttpResponse response = Send(std::move(request), /*may_repeat=*/true);
  const size_t hash = std::hash<std::string>()(response.body);
  if (earlier && (response.status == 304 || (response.status == 200 && hash == earlier->answer_hash))) return earlier;

  LoadedTable loaded = ParseTable(table, response, {CatalogAction::kLoad, DescriptionOf(table)});
  loaded.etag = response.etag;
  loaded.answer_hash = hash;
  earlier_answers.Erase(key);
  return earlier_answers.Put(key, std::move(loaded), response.body.size());
} catch (const Error&) {
  const std::lock_guard lock(mutex_);
  configuration_.reset();  // The catalog may have changed its URL prefix, so the next call asks for it again.
  throw;
}

RestCatalog::LoadedTable RestCatalog::Create(const protocol::CatalogEntry& table, json request) {
  HttpRequest post = RequestForTables(table);
  post.headers.emplace_back(kJsonBody);
  request["name"] = table.name;
  const auto send = [&](bool stages) {
    request["stage-create"] = stages;
    post.body = request.dump();
    return Send(post, /*may_repeat=*/stages);
  };
  HttpResponse response = send(/*stages=*/true);
  if (response.status == 400 || response.status == 406 || response.status == 501) response = send(/*stages=*/false);
  return ParseTable(table, response, {CatalogAction::kCreate, DescriptionOf(table)});
}

HttpResponse RestCatalog::Commit(const protocol::CatalogEntry& table, json request) {
  HttpRequest post = RequestForTables(table);
  post.url += "/" + PercentEncoded(table.name);
  post.headers = {kJsonBody};
  request["identifier"] = {{"namespace", Split(table.name_space, '.')}, {"name", table.name}};
  post.body = request.dump();
  return Send(std::move(post), /*may_repeat=*/false);
}

}  // namespace firn::engine
