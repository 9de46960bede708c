#include "postgres/catalog/locks.h"

#include <algorithm>
#include <array>
#include <vector>

#include "postgres/pg/guard.h"

namespace firn {
namespace {

constexpr uint16 kRowsLock = 1;
constexpr uint16 kCommitLock = 2;
constexpr uint16 kEarlyCommitLock = 3;
constexpr uint16 kMovesLock = 4;
constexpr uint16 kPlacesLock = 5;
constexpr uint16 kFlushRequestLock = 6;
constexpr uint16 kCompactionLock = 7;
constexpr uint16 kKeysLock = 8;
constexpr uint16 kClaimLock = 9;

LOCKTAG LockTag(Oid relid, uint16 lock) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, lock);
  return tag;
}

void Take(Oid relid, uint16 lock, LOCKMODE mode) { Pg(LockDatabaseObject, RelationRelationId, relid, lock, mode); }

bool TryToTake(Oid relid, uint16 lock, LOCKMODE mode) {
  return Pg(ConditionalLockDatabaseObject, RelationRelationId, relid, lock, mode);
}

bool Take(Oid relid, uint16 lock, LOCKMODE mode, bool wait) {
  if (!wait) return TryToTake(relid, lock, mode);
  Take(relid, lock, mode);
  return true;
}

void Release(Oid relid, uint16 lock, LOCKMODE mode) { Pg(UnlockDatabaseObject, RelationRelationId, relid, lock, mode); }

// Takes the commit lock, unless that could mean waiting for an open transaction.
bool LockUnlessEarlyCommit(Oid relid) {
  if (TryToTake(relid, kCommitLock, ExclusiveLock)) return true;
  if (!TryLockOutEarlyCommits(relid)) return false;
  LockForCommit(relid);
  Release(relid, kEarlyCommitLock, ShareLock);
  return true;
}

}  // namespace

bool LockRows(Oid relid, bool exclusive, bool wait) {
  return Take(relid, kRowsLock, exclusive ? ExclusiveLock : ShareLock, wait);
}

bool LockSomeRows(Oid relid, bool wait) { return Take(relid, kRowsLock, RowExclusiveLock, wait); }

bool HoldsSomeRowsLock(Oid relid) {
  const LOCKTAG tag = LockTag(relid, kRowsLock);
  return LockHeldByMe(&tag, RowExclusiveLock, /*orstronger=*/true);
}

void LockSomeKeys(Oid relid) { Take(relid, kKeysLock, RowExclusiveLock); }

bool LockAllKeys(Oid relid, bool wait) { return Take(relid, kKeysLock, ExclusiveLock, wait); }

void LockPlaces(Oid relid) { Take(relid, kPlacesLock, ExclusiveLock); }

BriefPlacesLock::BriefPlacesLock(Oid relid, bool exclusive)
    : relid_(relid), mode_(exclusive ? ExclusiveLock : ShareLock) {
  // The wait is short, and is no wait for a row, so the user's lock_timeout must not make a flush fail their statement.
  const AtExit restore([setting = std::exchange(LockTimeout, 0)] { LockTimeout = setting; });
  Take(relid_, kPlacesLock, mode_);
}

BriefPlacesLock::~BriefPlacesLock() { UnlockDatabaseObject(RelationRelationId, relid_, kPlacesLock, mode_); }

bool HoldsRowsLock(Oid relid, bool exclusive) {
  const LOCKTAG tag = LockTag(relid, kRowsLock);
  return LockHeldByMe(&tag, exclusive ? ExclusiveLock : ShareLock, /*orstronger=*/true);
}

void LockForCommit(Oid relid) { Take(relid, kCommitLock, ExclusiveLock); }

void LockAllForCommit(const std::set<Oid>& tables) {
  if (tables.size() == 1) return LockForCommit(*tables.begin());
  std::vector<Oid> taken;
  for (auto next = tables.begin(); next != tables.end();) {
    if (LockUnlessEarlyCommit(*next)) {
      taken.push_back(*next++);
      continue;
    }
    for (const Oid relid : std::exchange(taken, {})) Release(relid, kCommitLock, ExclusiveLock);
    WaitForEarlyCommits(*next);
    next = tables.begin();
  }
}

void AnnounceEarlyCommit(Oid relid) { Take(relid, kEarlyCommitLock, RowExclusiveLock); }

bool TryLockOutEarlyCommits(Oid relid) { return TryToTake(relid, kEarlyCommitLock, ShareLock); }

void WaitForEarlyCommits(Oid relid) {
  Take(relid, kEarlyCommitLock, ShareLock);
  Release(relid, kEarlyCommitLock, ShareLock);
}

bool HoldsCommitLock(Oid relid) {
  const LOCKTAG tag = LockTag(relid, kCommitLock);
  return LockHeldByMe(&tag, ExclusiveLock, /*orstronger=*/false);
}

void AsOnlyFlushRequest(Oid relid, const std::function<void()>& work) {
  Take(relid, kFlushRequestLock, ExclusiveLock);
  const AtExit unlock([&] { UnlockDatabaseObject(RelationRelationId, relid, kFlushRequestLock, ExclusiveLock); });
  work();
}

bool RowsLockIsWanted(Oid relid) {
  const LOCKTAG tag = LockTag(relid, kRowsLock);
  return std::ranges::any_of(std::array{ExclusiveLock, RowExclusiveLock}, [&](LOCKMODE mode) {
    return LockHeldByMe(&tag, mode, /*orstronger=*/false) && Pg(LockHasWaiters, &tag, mode, false);
  });
}

bool RowsLockIsFree(Oid relid, bool for_all_rows) {
  const LOCKMODE mode = for_all_rows ? ExclusiveLock : RowExclusiveLock;
  if (!TryToTake(relid, kRowsLock, mode)) return false;
  Release(relid, kRowsLock, mode);
  return true;
}

bool LockForCompaction(Oid relid, bool wait) { return Take(relid, kCompactionLock, ExclusiveLock, wait); }

void LockClaim(const std::string& name) {
  Take(hash_bytes(reinterpret_cast<const unsigned char*>(name.data()), static_cast<int>(name.size())), kClaimLock,
       ExclusiveLock);
}

void LockMoves(Oid parent) { Take(parent, kMovesLock, ExclusiveLock); }

}  // namespace firn
