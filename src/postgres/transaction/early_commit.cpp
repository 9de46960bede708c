#include "postgres/transaction/early_commit.h"

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/transaction/early_versions.h"
#include "postgres/transaction/row_check.h"
#include "postgres/transaction/transaction.h"

namespace firn {

EarlyCommit::EarlyCommit(Oid relid, Scope scope) : relid_(relid) {
  const bool only_adds = scope == Scope::kAddsRows;
  Pg(PreventCommandIfReadOnly, "a change to an Iceberg table");
  CheckNotRemote(relid, "change the history of");
  const SharedLayout layout = LayoutOf(relid);
  if (!only_adds) CheckHasOnlyAdopted(relid);
  if (HasPendingChanges(relid, /*removals_only=*/true)) RefuseAfterChanges(relid);
  // An UPDATE takes the rows lock before the commit lock, so the other order could deadlock with it.
  if (scope == Scope::kKeepsRows && layout->options.write_buffer) {
    LockSomeRows(relid, /*wait=*/true);
  } else if (!only_adds) {
    LockRows(relid, /*exclusive=*/true, /*wait=*/true);
  }
  AnnounceEarlyCommit(relid);
  locked_ = LockPointer(relid);
  if (IsolationUsesXactSnapshot() && !SeesNewestPointer(relid, GetActiveSnapshot())) {
    throw ConcurrentUpdate("Another transaction has changed Iceberg table " + TableName(layout->relid) + ".");
  }
  if (only_adds) return;
  CommitAdoptedFilesEarly(*layout);
  locked_ = NewestPointer(relid);
}

void EarlyCommit::CheckRows(const protocol::TableVersion& version, const std::string& branch) const {
  CheckNewRows(OpenRelation(relid_, NoLock).get(), OnBranch(version.metadata_location, branch),
               OnBranch(base(), branch));
}

void EarlyCommit::Publish(const protocol::TableVersion& version, bool removed_rows) const {
  Pg(CheckForSerializableConflictIn, OpenRelation(relid_, NoLock).get(), ItemPointer{}, InvalidBlockNumber);
  MovePointer(relid_, locked_, version, removed_rows);
  NoteEarlyVersion(relid_, version.metadata_location);
  ForgetLayouts();  // A layout records whether its branch exists.
}

}  // namespace firn
