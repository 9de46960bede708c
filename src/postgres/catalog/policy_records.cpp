#include "postgres/catalog/policy_records.h"

#include <array>

#include "postgres/catalog/catalog_table.h"

namespace firn {
namespace {

constexpr char kRecords[] = "archive_policy_records";
constexpr char kRuns[] = "archive_policy_runs";
constexpr int kPolicyColumns = 6;

}  // namespace

const char* PolicyTableName() { return HasCatalogTable(kRecords) ? kRecords : "archive_policy_definitions"; }

void StorePolicy(const PolicyRecord& policy) {
  const CatalogTable records(kRecords, RowExclusiveLock);
  if (!records.exists() || RelationGetNumberOfAttributes(records.relation()) != kPolicyColumns) {
    throw Error(sqlstate::kNotInPrerequisiteState, "the tables of extension pg_firn are missing or were changed", {},
                "Undo the change to firn.archive_policy_records.");
  }
  std::array<Datum, kPolicyColumns> values = {
      ObjectIdGetDatum(policy.parent),     ObjectIdGetDatum(policy.archive),
      PointerGetDatum(&policy.older_than), policy.keep_for ? PointerGetDatum(&*policy.keep_for) : 0,
      BoolGetDatum(policy.attaches),       PointerGetDatum(&policy.run_every)};
  std::array<bool, kPolicyColumns> nulls = {false, false, false, !policy.keep_for, false, false};
  Pg([&] {
    Relation table = records.relation();
    CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), values.data(), nulls.data()));
    CommandCounterIncrement();
  });
  // Version 0.2 kept the last run of a policy that was removed.
  CatalogTable(kRuns, RowExclusiveLock).Delete(policy.parent);
}

bool TryToHoldPolicy(Oid parent) {
  return CatalogTable(PolicyTableName(), RowShareLock).LockRow(parent, LockTupleShare, LockWaitSkip);
}

bool RemovePolicy(Oid parent) {
  CatalogTable records(PolicyTableName(), RowExclusiveLock);
  // Of two removals at once, the second must find nothing. Delete alone would raise an internal error.
  const bool is_found = records.LockRow(parent, LockTupleExclusive, LockWaitBlock);
  if (is_found) {
    records.Delete(parent);
    CatalogTable(kRuns, RowExclusiveLock).Delete(parent);
  }
  return is_found;
}

}  // namespace firn
