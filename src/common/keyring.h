#pragma once

// The engine cannot read PostgreSQL's catalogs, so each request brings the object store credentials of its role: a
// keyring, built from the database's foreign servers and user mappings.

#include <map>
#include <string>
#include <vector>

#include "common/fields.h"

namespace firn {

// The credentials for one location.
struct StoreCredentials {
  std::string location;  // They apply to this URL and all below it.
  std::string server;    // The name of its foreign server.
  // Under the names of Iceberg's FileIO properties. Empty if the role has no mapping.
  std::map<std::string, std::string> properties;
  FIRN_FIELDS(location, server, properties)
};

using Keyring = std::vector<StoreCredentials>;

// The entry with the longest location that is `url` or a folder above it, or null. `url` is a CanonicalUrl.
inline const StoreCredentials* CredentialsFor(const Keyring& keyring, const std::string& url) {
  const StoreCredentials* best = nullptr;
  for (const StoreCredentials& key : keyring) {
    const bool serves = url == key.location || url.starts_with(key.location + "/");
    if (serves && (best == nullptr || key.location.size() > best->location.size())) best = &key;
  }
  return best;
}

}  // namespace firn
