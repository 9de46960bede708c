#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "common/json.h"
#include "engine/catalog/http.h"
#include "protocol/external_source.h"
#include "storage/renewing_store.h"

namespace firn::engine {

// A client of Iceberg's REST catalog protocol, for one catalog and one identity. May be shared between threads.
class RestCatalog {
 public:
  struct LoadedTable {
    std::string metadata_location;
    std::string metadata;
    storage::Lease credentials;  // Vended credentials. `by_prefix` is empty if the catalog gave none.
  };

  // The shared client for `access`. It lives as long as the engine, and caches the configuration and the OAuth token.
  static RestCatalog& For(const protocol::CatalogAccess& access);

  explicit RestCatalog(protocol::CatalogAccess access) : access_(std::move(access)) {}

  LoadedTable Load(const protocol::CatalogEntry& table);

 private:
  struct Configuration {
    std::string namespaces_url;
    std::string separator;
    storage::StoreProperties properties;
  };

  Configuration Configure();
  nlohmann::json Get(HttpRequest request, const std::string& subject);
  // The bearer token, or empty if the user mapping has no credentials. With a client secret, a new token is fetched
  // when the cached one is about to expire or equals `refused`, a token that the catalog has just rejected.
  std::string Token(const std::string& refused);
  // The response's JSON body. Throws Error for a failure; `subject` names what was asked for, in the message.
  nlohmann::json ParseResponse(const HttpResponse& response, const std::string& subject) const;

  const protocol::CatalogAccess access_;
  std::mutex mutex_;
  std::optional<Configuration> configuration_;
  std::string token_;
  std::chrono::steady_clock::time_point renew_token_at_;
};

}  // namespace firn::engine
