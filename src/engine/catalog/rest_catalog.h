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
    storage::Lease credentials;  // With no prefixes, the catalog gave none.
  };

  // Clients last as long as the engine, with their configuration and token.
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
  // Empty without credentials. A token equal to `refused` is replaced, if there is a way to.
  std::string Token(const std::string& refused);
  nlohmann::json Answer(const HttpResponse& response, const std::string& subject) const;

  const protocol::CatalogAccess access_;
  std::mutex mutex_;
  std::optional<Configuration> configuration_;
  std::string token_;
  std::chrono::steady_clock::time_point token_due_;
};

}  // namespace firn::engine
