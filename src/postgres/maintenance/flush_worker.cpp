#include "postgres/maintenance/flush_worker.h"

#include <set>

#include "postgres/buffer/backlog.h"
#include "postgres/buffer/flush.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/transaction/emptying.h"
#include "protocol/wire.h"

namespace firn {
namespace {

constexpr int kCommitLockWaitMs = 2000;
constexpr int kHorizonWaitMs = 100;
constexpr long kHorizonPollMs = 5;

bool HoldsAnything(Relation table) {
  const RowMarks marks(RelationGetRelid(table), AccessShareLock);
  using enum RowMark::Kind;
  return HasAnyTuple(table) || std::ranges::any_of(std::array{kTombstone, kAnchor, kForward, kCopy, kFlushed},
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

// The rows that a flush has removed are dead once the statements that ran beside it have ended.
void WaitBrieflyForOlderSnapshots() {
  const TransactionId flushed = XidFromFullTransactionId(ReadNextFullTransactionId());
  for (long waited = 0; waited < kHorizonWaitMs; waited += kHorizonPollMs) {
    if (!TransactionIdPrecedes(Pg(GetOldestNonRemovableTransactionId, Relation{}), flushed)) return;
    Sleep(kHorizonPollMs, WaitEvent::kFlushDelay);
  }
}

// Autovacuum may be off, and does not count what flushes remove.
void VacuumBuffer(Oid relid) {
  const OwnedContext memory;
  PortalContext = memory.get();  // VACUUM keeps there what must outlast its transactions.
  const AtExit forget([] { PortalContext = nullptr; });
  Pg(StartTransactionCommand);
  const Oid marks = RelationGetRelid(CatalogTable("row_marks", AccessShareLock).relation());
  Pg([&] {
    PushActiveSnapshot(GetTransactionSnapshot());
    MemoryContext transaction = MemoryContextSwitchTo(PortalContext);
    auto* statement = makeNode(VacuumStmt);
    statement->is_vacuumcmd = true;
    statement->options = lappend(NIL, makeDefElem(pstrdup("skip_locked"), nullptr, -1));
    for (const Oid table : {relid, marks})
      statement->rels = lappend(statement->rels, makeVacuumRelation(nullptr, table, NIL));
    MemoryContextSwitchTo(transaction);
    ExecVacuum(make_parsestate(nullptr), statement, /*isTopLevel=*/true);
    CommitTransactionCommand();
  });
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
  if (test([](Relation) { return true; }) == true) {
    WaitBrieflyForOlderSnapshots();
    VacuumBuffer(relid);
  }
  NoteVisit(relid, before, /*is_empty=*/test(HoldsAnything) == false);
}

}  // namespace

FlushAttempt TryToFlush(Oid relid) {
  // Only DDL conflicts with it, so that no LOCK TABLE of a reader's keeps the rows from other engines.
  if (!Pg(ConditionalLockRelationOid, relid, AccessShareLock)) return FlushAttempt::kTableIsLocked;
  const OpenRelation table(relid, NoLock);
  if (!HasBuffer(table)) return FlushAttempt::kDone;
  // With early commits kept out, whoever holds the commit lock is committing.
  if (!TryLockOutEarlyCommits(relid) || !LockWithin(kCommitLockWaitMs, [&] { LockForCommit(relid); }))
    return FlushAttempt::kCommitIsLocked;
  KeepWaitersFromCancelling();
  FlushBuffer(table.get());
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
      const BufferLoad load{.rows = table ? CountBufferedRows(table.get(), GetActiveSnapshot()) : 0};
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
