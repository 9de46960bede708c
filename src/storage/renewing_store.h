#pragma once

// The credentials that a REST catalog vends expire, and a query may run for longer than they last.

#include <chrono>
#include <functional>
#include <memory>

#include "storage/cloud_stores.h"

namespace firn::storage {

// Vended credentials, and when they expire.
struct Lease {
  // The longest one that `url` starts with. Empty if there is none.
  std::string PrefixFor(const std::string& url) const;

  std::map<std::string, StoreProperties> by_prefix;  // The longest prefix of a URL wins.
  std::chrono::system_clock::time_point expiry = std::chrono::system_clock::time_point::max();
};

// A read-only store. It calls `renew` when its credentials are about to expire or are refused, even in the middle of a
// file.
std::unique_ptr<ObjectStore> MakeRenewingStore(Lease first, std::function<Lease()> renew);

}  // namespace firn::storage
