#include "postgres/catalog/locks.h"

#include <vector>

#include "postgres/pg/guard.h"

namespace firn {
namespace {

constexpr uint16 kRowsLock = 1;
constexpr uint16 kCommitLock = 2;
constexpr uint16 kEarlyCommitLock = 3;
constexpr uint16 kMovesLock = 4;

LOCKTAG RowsLockTag(Oid relid) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, kRowsLock);
  return tag;
}

// Takes the commit lock, unless that could mean waiting for an open transaction.
bool LockUnlessEarlyCommit(Oid relid) {
  if (Pg(ConditionalLockDatabaseObject, RelationRelationId, relid, kCommitLock, ExclusiveLock)) return true;
  if (!TryLockOutEarlyCommits(relid)) return false;
  LockForCommit(relid);
  Pg(UnlockDatabaseObject, RelationRelationId, relid, kEarlyCommitLock, ShareLock);
  return true;
}

}  // namespace

bool LockRows(Oid relid, bool exclusive, bool wait) {
  const LOCKMODE mode = exclusive ? ExclusiveLock : ShareLock;
  if (!wait) return Pg(ConditionalLockDatabaseObject, RelationRelationId, relid, kRowsLock, mode);
  Pg(LockDatabaseObject, RelationRelationId, relid, kRowsLock, mode);
  return true;
}

bool HoldsRowsLock(Oid relid, bool exclusive) {
  const LOCKTAG tag = RowsLockTag(relid);
  return LockHeldByMe(&tag, exclusive ? ExclusiveLock : ShareLock, /*orstronger=*/true);
}

void LockForCommit(Oid relid) { Pg(LockDatabaseObject, RelationRelationId, relid, kCommitLock, ExclusiveLock); }

void LockAllForCommit(const std::set<Oid>& tables) {
  if (tables.size() == 1) return LockForCommit(*tables.begin());
  std::vector<Oid> taken;
  for (auto next = tables.begin(); next != tables.end();) {
    if (LockUnlessEarlyCommit(*next)) {
      taken.push_back(*next++);
      continue;
    }
    for (const Oid relid : std::exchange(taken, {}))
      Pg(UnlockDatabaseObject, RelationRelationId, relid, kCommitLock, ExclusiveLock);
    Pg(LockDatabaseObject, RelationRelationId, *next, kEarlyCommitLock, ShareLock);
    Pg(UnlockDatabaseObject, RelationRelationId, *next, kEarlyCommitLock, ShareLock);
    next = tables.begin();
  }
}

void AnnounceEarlyCommit(Oid relid) {
  Pg(LockDatabaseObject, RelationRelationId, relid, kEarlyCommitLock, RowExclusiveLock);
}

bool TryLockOutEarlyCommits(Oid relid) {
  return Pg(ConditionalLockDatabaseObject, RelationRelationId, relid, kEarlyCommitLock, ShareLock);
}

bool RowsLockIsWanted(Oid relid) {
  const LOCKTAG tag = RowsLockTag(relid);
  return HoldsRowsLock(relid, /*exclusive=*/true) && Pg(LockHasWaiters, &tag, ExclusiveLock, false);
}

void LockMoves(Oid parent) { Pg(LockDatabaseObject, RelationRelationId, parent, kMovesLock, ExclusiveLock); }

}  // namespace firn
