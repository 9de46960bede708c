#include "postgres/maintenance/flush_worker.h"

#include <set>

#include "postgres/buffer/backlog.h"
#include "postgres/buffer/flush.h"
#include "postgres/catalog/locks.h"
#include "postgres/maintenance/heap_vacuum.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/transaction/emptying.h"
#include "protocol/wire.h"

namespace firn {
namespace {

constexpr int kCommitLockWaitMs = 2000;
constexpr int kHorizonWaitMs = 100;

bool HoldsAnything(Relation table) {
  const RowMarks marks(RelationGetRelid(table), AccessShareLock);
  using enum RowMark::Kind;
  return (!IsTiered(table) && HasAnyTuple(table)) ||
         std::ranges::any_of(std::array{kTombstone, kAnchor, kForward, kCopy, kFlushed},
                             [&](auto kind) { return !marks.All(kind, SnapshotSelf).empty(); });
}

FlushOutcome FlushInOwnTransaction(Oid relid) {
  const BacklogEntry before = FindInBacklog(relid).value_or(BacklogEntry{});
  FlushOutcome outcome;
  try {
    InOwnTransaction([&] { outcome.attempt = TryToFlush(relid); });
    if (outcome.attempt == FlushAttempt::kDone) NoteFlush(relid, before);
  } catch (...) {
    outcome.failure = CaughtError();
    Pg(AbortOutOfAnyTransaction);
    NoteFailedFlush(relid, outcome.failure->message);
  }
  return outcome;
}

void Visit(Oid relid) {
  const BacklogEntry before = FindInBacklog(relid).value_or(BacklogEntry{});
  const FlushOutcome outcome = FlushInOwnTransaction(relid);
  if (outcome.attempt != FlushAttempt::kDone) return PostponeVisit(relid);
  if (const std::optional<Error>& error = outcome.failure) {
    // An outage would otherwise fill the log.
    if (before.error[0] != 0 && error->message.starts_with(before.error.data())) return;
    InOwnTransaction([&] {
      Tell(WARNING, {error->code, "could not flush Iceberg table " + TableName(relid) + ": " + error->message,
                     "Its rows are safe in the write buffer, and the flush is tried again.", error->hint});
    });
    return;
  }
  NoteVisit(relid, before, /*is_empty=*/false);  // In case the rest fails.
  // Returns nothing if the table is locked.
  const auto test = [&](const auto& holds) {
    std::optional<bool> result;
    InOwnTransaction([&] {
      if (!Pg(ConditionalLockRelationOid, relid, AccessShareLock)) return;
      const OpenRelation table(relid, NoLock);
      result = HasBuffer(table) && holds(table.get());
    });
    return result;
  };
  // Autovacuum may be off, and does not count what flushes remove. A tiered table's heap is left to it and to the
  // policy.
  std::vector<Oid> to_vacuum;
  test([&](Relation table) {
    if (!IsTiered(table)) to_vacuum.push_back(relid);
    to_vacuum.push_back(RelationGetRelid(CatalogTable("row_marks", AccessShareLock).relation()));
    return true;
  });
  if (!to_vacuum.empty()) VacuumAfterRemovals(to_vacuum, kHorizonWaitMs, VacuumOption::kSkipLocked);
  NoteVisit(relid, before, /*is_empty=*/test(HoldsAnything) == false);
}

}  // namespace

FlushAttempt TryToFlush(Oid relid, DueRows* due) {
  // Only DDL conflicts with it, so that no LOCK TABLE of a reader's keeps the rows from other engines.
  if (!Pg(ConditionalLockRelationOid, relid, AccessShareLock)) return FlushAttempt::kTableIsLocked;
  const OpenRelation table(relid, NoLock);
  if (!HasBuffer(table)) return FlushAttempt::kDone;
  // With early commits kept out, whoever holds the commit lock is committing.
  if (!TryLockOutEarlyCommits(relid) || !LockWithin(kCommitLockWaitMs, [&] { LockForCommit(relid); }))
    return FlushAttempt::kCommitIsLocked;
  KeepWaitersFromCancelling();
  FlushBuffer(table.get(), due);
  return FlushAttempt::kDone;
}

void SurveyBuffers() {
  std::vector<Oid> tables;
  InOwnTransaction([&] { tables = AllIcebergTables(); });
  for (const Oid relid : tables) {
    bool is_left_out = false;
    if (FindInBacklog(relid)) continue;
    InOwnTransaction([&] {
      const OptionList options = OptionList::Of(relid);
      if (!options.IsOn(kWriteBufferOption, false)) return;
      // DDL may hold the lock for long. A table that seems to have rows only costs a visit.
      const bool is_locked = !Pg(ConditionalLockRelationOid, relid, AccessShareLock);
      const OpenRelation table(is_locked ? InvalidOid : relid, NoLock);
      if (!is_locked && !(HasBuffer(table) && HoldsAnything(table.get()))) return;
      const BufferLoad load{
          .rows = table && !IsTiered(table.get()) ? CountBufferedRows(table.get(), GetActiveSnapshot()) : 0};
      is_left_out = !AddToBacklog(relid, TableOptions::Parse(options).flush_interval_ms, load);
    });
    if (is_left_out) Visit(relid);
  }
}

void VisitDueBuffers() {
  // A table may be due again by the end of its visit, and other databases need the worker's slot too.
  std::set<Oid> visited;
  for (auto relid = NextDueTable(); relid && visited.insert(*relid).second; relid = NextDueTable()) Visit(*relid);
}

void AnswerFlushRequest(Datum segment) {
  AnswerBackend(segment, [](Oid relid) {
    UseWorkersSettings();
    return std::string(protocol::Encode(FlushInOwnTransaction(relid)).view());
  });
}

}  // namespace firn
