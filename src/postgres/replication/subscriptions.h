#pragma once

// A subscription can write to an Iceberg table, but some cannot apply every change: their worker would fail for ever
// while the slot holds the publisher's WAL, or pass over rows that it cannot find. These checks refuse them up front.

#include <optional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

enum class SubscriptionChange : uint8_t {
  kOptions,  // The publisher is not asked.
  kTables,
  kTablesAndSlot,  // The statement made a slot, which a rollback would leave behind: it is dropped on refusal.
};

// Each throws Error unless the subscriptions can keep their Iceberg tables, and turns off parallel apply for them.
void CheckSubscription(const char* name, SubscriptionChange change);
// For an Iceberg table, or one that is about to be.
void CheckSubscriptionsOf(Oid relid);

// The name of a subscription that lists one of these very tables.
std::optional<std::string> FindSubscriptionOf(const List* relids);

}  // namespace firn
