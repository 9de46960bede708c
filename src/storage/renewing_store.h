#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "storage/cloud_stores.h"

namespace firn::storage {

// Credentials that a catalog hands out for a while.
struct Lease {
  std::map<std::string, StoreProperties> by_prefix;  // The longest prefix of a URL wins.
  std::chrono::system_clock::time_point expiry = std::chrono::system_clock::time_point::max();
};

// A store for reading, which calls `renew` when its lease is about to end or is refused, also in the middle of a file.
std::unique_ptr<ObjectStore> MakeRenewingStore(Lease first, std::function<Lease()> renew);

}  // namespace firn::storage
