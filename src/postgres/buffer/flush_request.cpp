#include "postgres/buffer/flush_request.h"

#include "postgres/buffer/flush.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/latest_snapshot.h"
#include "protocol/wire.h"

namespace firn {
namespace {

constexpr int kWorkerWaitMs = 10'000;
constexpr long kFlushPollMs = 5;

FlushOutcome AskFlushWorker(Oid relid, const char* function) {
  for (long waited = 0; waited < kWorkerWaitMs; waited += kFlushPollMs) {
    if (const auto answer = AskWorker("pg_firn flush worker", function, MyDatabaseId, relid,
                                      "could not flush Iceberg table " + TableName(relid)))
      return protocol::Decode<FlushOutcome>(*answer);
    Sleep(kFlushPollMs, WaitEvent::kFlushDelay);
  }
  return {.failure = Error(sqlstate::kInsufficientResources, "no background worker is free", {},
                           "Raise max_worker_processes.")};
}

// Unlike its wait for the worker, the caller's waits for locks are seen by the deadlock detector. So the worker gives
// up on a lock that an open transaction may keep, and the caller waits for that one. Returns nothing to be called
// again.
std::optional<bool> FlushOnce(Relation table, bool keeps_table_locked, bool moves_rows) {
  const Oid relid = RelationGetRelid(table);
  std::optional<FlushOutcome> outcome;
  const auto is_needed = [&] { return HasUnflushedChanges(table, LatestSnapshot(kWithoutOwnChanges).get()); };
  if (!moves_rows && !is_needed()) return true;
  if (Pg(CheckRelationLockedByMe, table, AccessExclusiveLock, false) || HoldsCommitLock(relid)) return false;
  WaitForEarlyCommits(relid);
  if (moves_rows) {
    outcome =
        AskFlushWorker(relid, "firn_move_request_main");  // It may take long, and other flushes go between its steps.
  } else {
    AsOnlyFlushRequest(
        relid, [&] { outcome = is_needed() ? AskFlushWorker(relid, "firn_flush_request_main") : FlushOutcome{}; });
  }
  if (const std::optional<Error>& error = outcome->failure) {
    throw Error(error->code, "could not flush Iceberg table " + TableName(relid) + ": " + error->message,
                error->detail.empty() ? "Its rows are safe in the write buffer." : error->detail, error->hint);
  }
  // We have the table open, so nobody holds the lock that the worker found in its way: DDL is waiting for us.
  if (outcome->attempt == FlushAttempt::kTableIsLocked && keeps_table_locked) return false;
  return outcome->attempt == FlushAttempt::kDone ? std::optional(true) : std::nullopt;
}

bool Request(Oid relid, bool moves_rows) {
  if (RecoveryInProgress()) return true;
  while (true) {
    LOCKTAG tag;
    SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
    const bool was_locked = LockHeldByMe(&tag, AccessShareLock, /*orstronger=*/true);
    std::optional<bool> is_flushed = true;
    {
      const OpenRelation table(relid, AccessShareLock);
      if (!table) return true;
      if (HasBuffer(table)) is_flushed = FlushOnce(table.get(), was_locked, moves_rows && IsTiered(table.get()));
    }
    Pg(UnlockRelationOid, relid, AccessShareLock);
    if (is_flushed) return *is_flushed;
    Sleep(kFlushPollMs, WaitEvent::kFlushDelay);
  }
}

}  // namespace

bool RequestFlush(Oid relid) { return Request(relid, /*moves_rows=*/false); }

bool RequestMove(Oid relid) { return Request(relid, /*moves_rows=*/true); }

}  // namespace firn
