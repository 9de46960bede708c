#pragma once

// The rows of the archive policies, one for each parent. Nothing here checks a privilege.

#include <optional>

#include "postgres/pg/server.h"

namespace firn {

struct PolicyRecord {
  Oid parent = InvalidOid;
  Oid archive = InvalidOid;
  Interval older_than{};
  std::optional<Interval> keep_for;  // Empty for ever.
  bool attaches = false;
  Interval run_every{};
};

// The relation in the schema firn that has them, for queries. It had another name before version 0.3.
const char* PolicyTableName();

// The policy is due at once. Throws 23505 if the parent has one. Needs version 0.3.
void StorePolicy(const PolicyRecord& policy);

// Makes RemovePolicy wait for this transaction. Never waits itself: false if the policy is gone, or is being removed.
bool TryToHoldPolicy(Oid parent);

// Also forgets its last run. False if there was no policy.
bool RemovePolicy(Oid parent);

}  // namespace firn
