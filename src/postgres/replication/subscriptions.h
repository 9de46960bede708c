#pragma once

// A subscription can write to an Iceberg table, but some cannot apply every change: their worker would fail for ever
// while the slot holds the publisher's WAL, or pass over rows that it cannot find. These checks refuse them up front.

#include <optional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

enum class SubscriptionChange : uint8_t {
  kOptions,  // Only local options changed, so there is no need to connect to the publisher.
  kTables,
  kTablesAndSlot,  // The statement made a slot, which a rollback would leave behind: it is dropped on refusal.
};

// Throws Error unless the subscription can apply every change to its Iceberg tables. If it has any, turns off its
// parallel apply.
void CheckSubscription(const char* name, SubscriptionChange change);
// The same for each subscription that writes to this table, which is or is about to be an Iceberg table.
void CheckSubscriptionsOf(Oid relid);

// The name of a subscription that lists one of these tables in pg_subscription_rel. Their parents do not count.
std::optional<std::string> FindSubscriptionOf(const List* relids);

}  // namespace firn
