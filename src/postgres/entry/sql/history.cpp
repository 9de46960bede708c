// The functions that change branches and tags. See docs/history.md.

#include "common/numbers.h"
#include "iceberg/values/version_address.h"
#include "postgres/buffer/flush_request.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/keys/duplicates.h"
#include "postgres/keys/foreign_keys.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/replication/publications.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/early_commit.h"
#include "postgres/transaction/emptying.h"
#include "postgres/transaction/transaction.h"
#include "postgres/types/epoch.h"

namespace firn {
namespace {

using Action = protocol::HistoryRequest::Action;
using iceberg::VersionAddress;

template <Action kAction>
Datum ChangeHistory(const Call& call) {
  const Oid relid = call.Table(0);
  CheckOwner(relid);
  LockIcebergTable(relid, RowExclusiveLock);
  const bool moves_rows = kAction == Action::kRollBack || kAction == Action::kFastForward;
  const bool creates_ref = kAction == Action::kCreateTag || kAction == Action::kCreateBranch;
  Pg(PreventCommandIfReadOnly, "a change to an Iceberg table");
  CheckHasOnlyAdopted(relid);
  const OpenRelation table(relid, NoLock);
  const bool moves_main =
      kAction == Action::kRollBack ? LayoutOf(relid)->branch.empty() : moves_rows && call.Text(1) == "main";
  const char* action = kAction == Action::kRollBack ? "roll back" : moves_rows ? "fast-forward" : "make a branch of";
  if (moves_rows || kAction == Action::kCreateBranch) CheckNotTiered(relid, action);
  if (moves_main) {
    CheckNotPublished(relid, action);
    CheckBreaksNoForeignKey(table.get(), action, /*adds_rows=*/true, /*removes_rows=*/true);
  }
  if (moves_rows && HasKey(table.get())) {
    LockRows(relid, /*exclusive=*/true, /*wait=*/true);  // Before the keys, as an UPDATE does.
    LockAllKeys(relid, /*wait=*/true);
  }
  // A worker's flush locks no rows. But nothing may be left in the buffer when main moves, and a transaction that keeps
  // its snapshot would not see that flush.
  if (moves_rows || (creates_ref && call.IsNull(2) && (IsolationUsesXactSnapshot() || !RequestFlush(relid))))
    FlushInTransaction(relid);
  const EarlyCommit commit(relid, moves_rows ? EarlyCommit::Scope::kRemovesRows : EarlyCommit::Scope::kKeepsRows);
  const SharedLayout layout = LayoutOf(relid);
  protocol::HistoryRequest request{OnBranch(commit.base(), layout->branch), kAction};
  const auto at_snapshot = [&](int argument) {
    return commit.base() + VersionAddress::Suffix(VersionAddress::kSnapshot, std::to_string(call.Number(argument)));
  };
  if constexpr (kAction == Action::kRollBack) {
    CheckBranchExists(*layout);
    request.address = at_snapshot(1);
    request.name = layout->branch.empty() ? "main" : layout->branch;
  } else {
    request.name = call.Text(1);
  }
  if (kAction == Action::kFastForward) request.target = call.Text(2);
  if (creates_ref && !call.IsNull(2)) request.address = at_snapshot(2);

  const protocol::TableVersion version = AskEngine(request, FileTag());
  DiscardOnAbort(version.new_files);
  const bool revives_rows = moves_rows || (kAction == Action::kCreateBranch && !call.IsNull(2));
  if (revives_rows) commit.CheckRows(version, request.name);
  commit.Publish(version, moves_rows);
  if (revives_rows) CheckKeysSince(table.get(), commit.base(), request.name == "main" ? "" : request.name);
  return 0;
}

// What as_of adds to a version's address.
Datum VersionSuffix(const Call& call) {
  if (std::ranges::count_if(std::array{0, 1, 2}, [&](int i) { return !call.IsNull(i); }) != 1) {
    throw Error(sqlstate::kInvalidParameterValue, "firn.as_of needs exactly one of ref, snapshot_id and at_time", {},
                "For example: SELECT * FROM firn.as_of(NULL::events, at_time => now() - interval '5 minutes').");
  }
  if (!call.IsNull(0)) return ToTextDatum(VersionAddress::Suffix(VersionAddress::kRef, call.Text(0)));
  if (!call.IsNull(1))
    return ToTextDatum(VersionAddress::Suffix(VersionAddress::kSnapshot, std::to_string(call.Number(1))));
  const int64_t micros =
      std::clamp<int64_t>(call.Number(2), MIN_TIMESTAMP, kTimestampLimit - kEpochShiftMicros) + kEpochShiftMicros;
  return ToTextDatum(VersionAddress::Suffix(VersionAddress::kTime, std::to_string(FloorDiv<int64_t>(micros, 1000))));
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(create_tag, ChangeHistory<firn::Action::kCreateTag>)
FIRN_SQL_FUNCTION(create_branch, ChangeHistory<firn::Action::kCreateBranch>)
FIRN_SQL_FUNCTION(drop_tag, ChangeHistory<firn::Action::kDropTag>)
FIRN_SQL_FUNCTION(drop_branch, ChangeHistory<firn::Action::kDropBranch>)
FIRN_SQL_FUNCTION(rollback_to, ChangeHistory<firn::Action::kRollBack>)
FIRN_SQL_FUNCTION(fast_forward, ChangeHistory<firn::Action::kFastForward>)
FIRN_SQL_FUNCTION(version_suffix, VersionSuffix)
