#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "common/error.h"
#include "common/json.h"
#include "engine/catalog/http.h"
#include "protocol/external_source.h"
#include "storage/renewing_store.h"

namespace firn::engine {

// What a catalog was asked to do. One HTTP status means different faults for different actions.
struct CatalogAction {
  enum Kind { kGiveToken, kGiveConfiguration, kLoad, kCreate, kCommit } kind;
  std::string table;  // As messages describe it, if the action has one.
};

// A client of Iceberg's REST catalog protocol, for one catalog and one identity. May be shared between threads.
class RestCatalog {
 public:
  struct LoadedTable {
    std::string metadata_location;  // Empty for a staged table.
    std::string metadata;           // It may have only the snapshots that refs name.
    std::string folder;
    storage::Lease credentials;  // Vended credentials. `by_prefix` is empty if the catalog gave none.
    std::string etag;
    size_t answer_hash = 0;
  };
  using SharedTable = std::shared_ptr<const LoadedTable>;

  // The shared client for `access`. It lives as long as the engine, and caches the configuration and the OAuth token.
  static RestCatalog& For(const protocol::CatalogAccess& access);

  explicit RestCatalog(protocol::CatalogAccess access) : access_(std::move(access)) {}

  SharedTable Load(const protocol::CatalogEntry& table, bool renews_credentials = false);
  // `request` is the protocol's CreateTableRequest. It is staged if the catalog can do that.
  LoadedTable Create(const protocol::CatalogEntry& table, nlohmann::json request);
  // Sends a CommitTableRequest once. It throws only if it has not got that far.
  HttpResponse Commit(const protocol::CatalogEntry& table, nlohmann::json request);

  // For an answer that is no success.
  Error FailureOf(const HttpResponse& response, const CatalogAction& action) const;

 private:
  struct Configuration {
    std::string namespaces_url;
    std::string separator;
    storage::StoreProperties properties;
  };

  Configuration Configure();
  // A request for the tables of its namespace, to whose URL a name may be added.
  HttpRequest RequestForTables(const protocol::CatalogEntry& table);
  HttpResponse Send(HttpRequest request, bool may_repeat);
  // The bearer token, or empty if the user mapping has no credentials. With a client secret, a new token is fetched
  // when the cached one is about to expire or equals `refused`, a token that the catalog has just rejected.
  std::string Token(const std::string& refused);
  // The response's JSON body. Throws Error for a failure.
  nlohmann::json ParseResponse(const HttpResponse& response, const CatalogAction& action) const;
  LoadedTable ParseTable(const protocol::CatalogEntry& table, const HttpResponse& response,
                         const CatalogAction& action);

  const protocol::CatalogAccess access_;
  std::mutex mutex_;
  std::optional<Configuration> configuration_;
  std::string token_;
  std::chrono::steady_clock::time_point renew_token_at_;
};

// Such as: table "a.b".
std::string DescriptionOf(const protocol::CatalogEntry& table);

}  // namespace firn::engine
