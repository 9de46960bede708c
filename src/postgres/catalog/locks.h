#pragma once

// PostgreSQL's table locks let writers run side by side, and rely on heap's row locks and WAL to keep them apart. Rows
// in files have neither, so we add these locks. docs/locks.md says who takes each, and in which order.
//
// All are held to the end of the transaction, and none blocks reads. pg_locks shows them as object locks on the table's
// pg_class row.

#include <functional>
#include <set>

#include <string>
#include "postgres/pg/server.h"

namespace firn {

// The rows lock stands in for all row locks: exclusive for UPDATE, DELETE and FOR UPDATE, shared for FOR SHARE.
// Returns false if it would have to wait and `wait` is false.
bool LockRows(Oid relid, bool exclusive, bool wait);
bool HoldsRowsLock(Oid relid, bool exclusive);
// With a write buffer, rows have locks of their own. Whoever takes those holds the rows lock in a third mode, which
// conflicts only with the other two. They imply it.
bool LockSomeRows(Oid relid, bool wait);
bool HoldsSomeRowsLock(Oid relid);

// The keys lock is taken before a new key goes into a unique index. Who puts new keys straight into files takes it
// exclusively, since nobody else can see those until the commit.
void LockSomeKeys(Oid relid);
bool LockAllKeys(Oid relid, bool wait);

// Rows of a table with a write buffer keep their places, and get no new anchors, while the places lock is held. A flush
// or a compaction takes it for its last step, and waits for nothing afterwards.
void LockPlaces(Oid relid);

// The same for a scope, in which nothing may wait for another transaction.
class BriefPlacesLock {
 public:
  BriefPlacesLock(Oid relid, bool exclusive);
  BriefPlacesLock(const BriefPlacesLock&) = delete;
  BriefPlacesLock& operator=(const BriefPlacesLock&) = delete;
  ~BriefPlacesLock();

 private:
  Oid relid_;
  LOCKMODE mode_;
};

// Each version of a table builds on the one before, so only one transaction at a time may write one. The commit lock is
// held from reading the newest metadata pointer until the moved pointer is visible.
void LockForCommit(Oid relid);

// For a commit to several tables. It queues behind other commits, in the order of the OIDs. But an early commit's
// transaction may stay open, and may need one of these locks itself, so this waits for it while holding none of them.
void LockAllForCommit(const std::set<Oid>& tables);

// The commit lock is mostly taken in COMMIT, and soon released. An early commit is one that a statement makes, such as
// firn.create_tag, after which the transaction may idle or ask for other locks. It calls this before LockForCommit.
void AnnounceEarlyCommit(Oid relid);
// Keeps early commits out, so that a wait for the commit lock is short and cannot deadlock. False if one is open.
bool TryLockOutEarlyCommits(Oid relid);

// Returns once none is open, and keeps no lock.
void WaitForEarlyCommits(Oid relid);
bool HoldsCommitLock(Oid relid);

// Runs `work` while no other connection has a worker flush that table.
void AsOnlyFlushRequest(Oid relid, const std::function<void()>& work);

// Whether another transaction waits for the rows lock that this one holds.
bool RowsLockIsWanted(Oid relid);
// Whether it could be had now.
bool RowsLockIsFree(Oid relid, bool for_all_rows);

// One compaction of a table at a time. Applications never need it.
bool LockForCompaction(Oid relid, bool wait);

// On a partitioned table: one move to or from its archive at a time.
void LockMoves(Oid parent);

// On a uuid or a folder that is about to become a new table's.
void LockClaim(const std::string& name);

}  // namespace firn
