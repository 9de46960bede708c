#pragma once

// The credentials that a database's user mappings give to one role.

#include <map>
#include <string>
#include <vector>

#include "common/fields.h"

namespace firn {

struct StoreKey {
  std::string location;  // It serves this URL and all below it.
  std::string server;    // The name of its foreign server.
  // Under the names of Iceberg's FileIO properties. Empty if the role has no mapping.
  std::map<std::string, std::string> properties;
  FIRN_FIELDS(location, server, properties)
};

using Keyring = std::vector<StoreKey>;

// The key with the longest location that serves the canonical `url`, or null.
inline const StoreKey* KeyFor(const Keyring& keyring, const std::string& url) {
  const StoreKey* best = nullptr;
  for (const StoreKey& key : keyring) {
    const bool serves = url == key.location || url.starts_with(key.location + "/");
    if (serves && (best == nullptr || key.location.size() > best->location.size())) best = &key;
  }
  return best;
}

}  // namespace firn
