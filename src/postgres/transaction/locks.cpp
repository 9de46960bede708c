#include "postgres/transaction/locks.h"

#include "postgres/bridge/guard.h"

namespace firn {
namespace {

constexpr uint16 kRowsLock = 1;
constexpr uint16 kCommitLock = 2;

}  // namespace

bool LockRows(Oid relid, bool exclusive, bool wait) {
  const LOCKMODE mode = exclusive ? ExclusiveLock : ShareLock;
  if (!wait) return Pg(ConditionalLockDatabaseObject, RelationRelationId, relid, kRowsLock, mode);
  Pg(LockDatabaseObject, RelationRelationId, relid, kRowsLock, mode);
  return true;
}

bool HoldsRowsLock(Oid relid, bool exclusive) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, kRowsLock);
  return LockHeldByMe(&tag, exclusive ? ExclusiveLock : ShareLock, /*orstronger=*/true);
}

void LockForCommit(Oid relid) { Pg(LockDatabaseObject, RelationRelationId, relid, kCommitLock, ExclusiveLock); }

}  // namespace firn
