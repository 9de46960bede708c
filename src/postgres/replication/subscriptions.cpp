#include "postgres/replication/subscriptions.h"

#include <map>

#include "common/text.h"
#include "postgres/pg/sql.h"
#include "postgres/replication/publications.h"
#include "postgres/replication/publisher.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/options.h"

extern "C" {
#include "catalog/pg_subscription.h"
#include "catalog/pg_subscription_rel.h"
}

namespace firn {
namespace {

// A table that a subscription lists, and an Iceberg table that gets its rows: itself, or a partition.
struct Destination {
  Oid listed;
  Oid iceberg;
};

// Tables, and the subscriptions that list them.
std::multimap<Oid, Oid> SubscribedTables() {
  std::multimap<Oid, Oid> tables;
  const OpenRelation catalog(SubscriptionRelRelationId, AccessShareLock);
  SysScanDesc scan = Pg(systable_beginscan, catalog.get(), Oid{InvalidOid}, false, Snapshot{}, 0, ScanKey{});
  while (HeapTuple tuple = Pg(systable_getnext, scan)) {
    const auto* row = reinterpret_cast<Form_pg_subscription_rel>(GETSTRUCT(tuple));
    tables.emplace(row->srrelid, row->srsubid);
  }
  Pg(systable_endscan, scan);
  return tables;
}

[[noreturn]] void RefuseDestination(const Subscription& subscription, Oid table, const std::string& detail,
                                    const std::string& hint) {
  throw Error(sqlstate::kFeatureNotSupported,
              std::format("subscription {} cannot write to Iceberg table {}", Quoted(ToUtf8(subscription.name)),
                          TableName(table)),
              detail, hint);
}

bool HasDefault(Oid relid, const FormData_pg_attribute& column) {
  const OpenRelation table(relid, AccessShareLock);
  const int number = Pg(get_attnum, relid, NameStr(column.attname));
  return table && number != InvalidAttrNumber && Pg(build_column_default, table.get(), number) != nullptr;
}

// Without a key, the apply worker finds the row to update or delete by comparing all of its
// columns with the publisher's old row. Throws Error if that comparison would fail, or never match.
void CheckRowsCanBeFound(const Subscription& subscription, Destination destination,
                         const Publisher::PublishedTable& published) {
  const auto refuse = [&](const std::string& detail, const std::string& remedy) {
    RefuseDestination(subscription, destination.iceberg, detail,
                      remedy + ", or publish no updates and deletes: WITH (publish = 'insert, truncate').");
  };
  const OpenRelation table(destination.iceberg, AccessShareLock);
  if (table && (OidIsValid(Pg(RelationGetReplicaIndex, table.get())) ||
                OidIsValid(Pg(RelationGetPrimaryKeyIndex, table.get(), false))))
    return;
  if (!published.has_whole_old_rows) {
    refuse("The publisher sends only the key of an updated or deleted row, and this table has none.",
           "Give it the same primary key. Or on the publisher, run ALTER TABLE " + QualifiedName(destination.listed) +
               " REPLICA IDENTITY FULL, and the same for any partitions");
  }
  OptionList options = OptionList::Of(destination.iceberg);
  KeepIcebergOptions(options);
  if (TableOptions::Parse(options).clamp)
    refuse("Updates and deletes would not find a row with a clamped value.", "Reset out_of_range_values");
  for (int i = 0; table && i < table->rd_att->natts; ++i) {
    const FormData_pg_attribute& column = *TupleDescAttr(table->rd_att, i);
    if (column.attisdropped || column.attgenerated != 0) continue;
    const std::string name = Quoted(NameOf(column));
    if (!published.columns.contains(NameOf(column))) {
      // A row that is routed to a partition has its parent's defaults.
      if (!HasDefault(destination.listed, column) && !HasDefault(destination.iceberg, column)) continue;
      refuse("Updates and deletes would find no row, since column " + name + " has a default and is not published.",
             "Drop the column here, or add it on the publisher with the same values");
    }
    if (!OidIsValid(Pg(lookup_type_cache, column.atttypid, TYPECACHE_EQ_OPR)->eq_opr)) {
      refuse("Updates and deletes compare whole rows, and the type of column " + name + " has no equality.",
             "Give the column another type here, such as text or jsonb");
    }
  }
}

// A parallel apply worker would hold a table's rows lock while it waits for the leader, which may need that lock: a
// deadlock that comes back at every retry.
void ApplySerially(const Subscription& subscription) {
  if (!TurnOffParallelApply(subscription)) return;
  Notice("subscription " + Quoted(ToUtf8(subscription.name)) + " gets streaming = on instead of parallel",
         "Parallel workers could deadlock over the rows of its Iceberg tables. Nothing needs to be done.");
}

void CheckDestinations(Oid subscription_id, const std::vector<Destination>& destinations, SubscriptionChange change) {
  const Subscription* subscription = destinations.empty() ? nullptr : Pg(GetSubscription, subscription_id, true);
  if (subscription == nullptr) return;
  std::optional<Publisher> publisher;
  if (change != SubscriptionChange::kOptions) publisher.emplace(*subscription);
  try {
    if (subscription->twophasestate != LOGICALREP_TWOPHASE_STATE_DISABLED) {
      RefuseDestination(*subscription, destinations[0].iceberg,
                        "A transaction that has changed an Iceberg table cannot be prepared.", "Leave two_phase off.");
    }
    for (const Destination destination : publisher ? destinations : std::vector<Destination>()) {
      if (const auto published = publisher->FindTable(destination.listed)) {
        if (published->changes_rows) CheckRowsCanBeFound(*subscription, destination, *published);
        continue;
      }
      Tell(WARNING,
           Error(sqlstate::kConnectionFailure,
                 "could not ask the publisher of subscription " + Quoted(ToUtf8(subscription->name)) + " about table " +
                     QualifiedName(destination.listed),
                 "Updates and deletes reach an Iceberg table with no key only with REPLICA IDENTITY FULL there.",
                 "ALTER SUBSCRIPTION ... REFRESH PUBLICATION checks again."));
    }
  } catch (const Error&) {
    if (change == SubscriptionChange::kTablesAndSlot) publisher->DropSlot();
    throw;
  }
  ApplySerially(*subscription);
}

}  // namespace

void CheckSubscription(const char* name, SubscriptionChange change) {
  Pg(CommandCounterIncrement);
  const Oid subscription = Pg(get_subscription_oid, name, false);
  std::vector<Destination> destinations;
  for (const auto& [listed, lister] : SubscribedTables()) {
    if (lister != subscription) continue;
    List* family = Pg(get_rel_relkind, listed) == RELKIND_PARTITIONED_TABLE
                       ? Pg(find_all_inheritors, listed, NoLock, static_cast<List**>(nullptr))
                       : Pg(lappend_oid, NIL, listed);
    for (const Oid member : EachOid(family)) {
      if (IsIceberg(member)) destinations.push_back({listed, member});
    }
  }
  CheckDestinations(subscription, destinations, change);
}

void CheckSubscriptionsOf(Oid relid) {
  const List* family = WithAncestors(relid);
  for (const auto& [listed, subscription] : SubscribedTables()) {
    if (list_member_oid(family, listed))
      CheckDestinations(subscription, {{listed, relid}}, SubscriptionChange::kTables);
  }
}

std::optional<std::string> FindSubscriptionOf(const List* relids) {
  for (const auto& [listed, subscription] : SubscribedTables()) {
    if (list_member_oid(relids, listed)) return ToUtf8(Pg(get_subscription_name, subscription, false));
  }
  return std::nullopt;
}

}  // namespace firn
