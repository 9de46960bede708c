#include "postgres/keys/unchecked_rows.h"

#include <algorithm>

#include "postgres/catalog/locks.h"
#include "postgres/keys/duplicates.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/large_statements.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

struct UncheckedRows {
  Oid relid;
  std::string branch;
  Author first_author;
  bool covers_later;
};

std::vector<UncheckedRows> unchecked;

bool HasUncheckedRows(Oid relid, std::string_view branch, CommandId command) {
  return std::ranges::any_of(unchecked, [&](const UncheckedRows& rows) {
    return rows.relid == relid && rows.branch == branch && (rows.covers_later || rows.first_author.command >= command);
  });
}

}  // namespace

// A deferred check fetches its row by the index, and ON CONFLICT must know which command made a row.
bool MayLeaveKeysUnchecked(Relation table, CommandId command) {
  if (!HasKey(table)) return true;
  const Oid relid = RelationGetRelid(table);
  return !PeekAtIndexesOf(table).has_deferrable_key && !LocksOnlySingleRows(command) &&
         (WillCheckKeys(relid, command) || TryToLock([&](bool wait) { return LockAllKeys(relid, wait); }));
}

void ExpectUncheckedRows(Relation table, const TableLayout& layout, CommandId command, bool covers_later) {
  if (!HasKey(table)) return;
  if (layout.branch.empty() && WillCheckKeys(layout.relid, command)) return;
  std::string branch = BranchOf(layout);
  if (HasUncheckedRows(layout.relid, branch, command)) return;
  LockAllKeys(layout.relid, /*wait=*/true);
  unchecked.push_back({layout.relid, std::move(branch), Author::Now(command), covers_later});
}

bool WillCheckKeys(Oid relid, CommandId command) { return HasUncheckedRows(relid, "", command); }

void CheckUncheckedRows(CommandId command) {
  const auto is_due = [&](const UncheckedRows& rows) { return rows.first_author.command >= command; };
  if (std::ranges::none_of(unchecked, is_due)) return;
  for (const UncheckedRows& rows : std::vector(unchecked)) {
    const OpenRelation table(is_due(rows) ? rows.relid : InvalidOid, AccessShareLock);
    if (table && IsIceberg(table.get())) CheckKeys(table.get(), {rows.branch, CheckedRows::Among::kOwn});
  }
  std::erase_if(unchecked, is_due);
}

void ForgetUncheckedRows(SubTransactionId subtransaction) {
  std::erase_if(unchecked,
                [&](const UncheckedRows& rows) { return rows.first_author.subtransaction >= subtransaction; });
}

}  // namespace firn
