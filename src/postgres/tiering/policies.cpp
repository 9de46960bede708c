#include "postgres/tiering/policies.h"

#include "common/text.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/policy_records.h"
#include "postgres/maintenance/heap_vacuum.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/message_encoding.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/layout.h"
#include "postgres/tiering/archive_run.h"
#include "postgres/tiering/bloated_indexes.h"
#include "postgres/tiering/due_rows.h"
#include "postgres/tiering/range_partitions.h"
#include "protocol/wire.h"

extern "C" {
#include "postmaster/autovacuum.h"
}

namespace firn {
namespace {

constexpr int64_t kLockWaitMicros = USECS_PER_MINUTE;  // The worker serves no other table or database meanwhile.

constexpr long kRestPerWork = 9;
constexpr long kLockedPauseMs = 200;
constexpr int kHorizonWaitMs = 1000;

struct Policy {
  Oid parent;
  Oid archive;
  bool attaches;
  std::string older_than;
  std::string keep_for;  // Empty for ever.

  bool operator==(const Policy&) const = default;
};

// Thrown to abort the run of a policy that has been removed or changed since it was read.
struct PolicyEnded {};

std::vector<Policy> PoliciesFrom(const std::string& source) {
  std::vector<Policy> policies;
  for (const auto& row : QueryRows("SELECT parent::oid, archive::oid, attach, older_than, keep_for FROM " + source))
    policies.push_back({atooid(row[0].c_str()), atooid(row[1].c_str()), row[2] == "t", row[3], row[4]});
  return policies;
}

// A policy restored from a dump must not run before its table's rows are loaded. firn.receive_archive_policy
// makes the restoring connection hold this advisory lock until it ends.
std::vector<Policy> DuePolicies() {
  if (!IsExtensionInstalled()) return {};
  return PoliciesFrom(
      "firn.archive_policies WHERE next_run <= now() AND pg_try_advisory_xact_lock(1718186606, parent::oid::int) "
      "ORDER BY next_run");
}

void CheckInForce(const Policy& policy) {
  const auto found = PoliciesFrom(std::format("firn.{} WHERE parent = {}::oid", PolicyTableName(), policy.parent));
  if (found != std::vector{policy}) throw PolicyEnded{};
}

// Locks the policy's row, so that removing the policy waits for this transaction. If a removal has locked the row
// first, the policy counts as removed: we may hold the swap's locks, and must not wait.
void HoldInForce(const Policy& policy) {
  if (!TryToHoldPolicy(policy.parent)) throw PolicyEnded{};
  CheckInForce(policy);
}

int64_t Ago(const RangeKey& key, const std::string& span) {
  const char* text = ToServerText(span);
  return key.Convert(
      Pg([&] {
        const Datum interval =
            DirectFunctionCall3(interval_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
        return DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(GetCurrentTimestamp()), interval);
      }),
      TIMESTAMPTZOID);
}

// The application shares the machine, so after each step the worker rests for several times as long.
void Rest(long worked_ms) { Sleep(worked_ms * kRestPerWork, WaitEvent::kArchiveDelay); }

void MoveDueRowsOf(const Policy& policy) {
  const auto cutoff = [&](Relation table) {
    HoldInForce(policy);
    return Ago(TimeKeyOf(table), policy.older_than);
  };
  int64_t rows = 0;
  for (const TimestampTz deadline = GetCurrentTimestamp() + kLockWaitMicros;;
       Sleep(kLockedPauseMs, WaitEvent::kArchiveDelay)) {
    const Pass pass = MoveDueRows(policy.parent, cutoff, Rest);
    rows += pass.rows;
    if (pass.attempt == FlushAttempt::kDone) break;
    if (GetCurrentTimestamp() > deadline)
      throw Error(sqlstate::kLockNotAvailable, "could not lock the table", {},
                  "End the transaction that has the lock, which pg_locks shows.");
  }
  InOwnTransaction([&] {
    if (rows > 0) Log(std::format("moved {} rows of table {} to Iceberg", rows, TableName(policy.parent)));
  });
}

void DeleteExpiredRowsOf(const Policy& policy) {
  for (bool has_more = true; has_more;) {
    const TimestampTz start = GetCurrentTimestamp();
    InOwnTransaction([&] {
      const OpenRelation table(policy.parent, RowExclusiveLock);
      HoldInForce(policy);
      if (!table || !IsTiered(table.get())) throw PolicyEnded{};
      AsOwner(policy.parent,
              [&] { has_more = DeleteExpiredRows(table.get(), Ago(TimeKeyOf(table.get()), policy.keep_for)); });
    });
    if (has_more) Rest(TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()));
  }
}

// Its vacuums go at autovacuum's pace, since at full speed their WAL holds up every writer.
void GiveBackSpaceOf(const Policy& policy) {
  const AtExit restore([delay = VacuumCostDelay] { VacuumCostDelay = delay; });
  if (autovacuum_vac_cost_delay >= 0) VacuumCostDelay = autovacuum_vac_cost_delay;
  VacuumAfterRemovals({policy.parent}, kHorizonWaitMs, VacuumOption::kIndexCleanup);
  GiveBackHeapSpace(policy.parent, Rest);
  RebuildBloatedIndexes(policy.parent);
}

void RunInPlace(const Policy& policy) {
  const AtExit restore(
      [setting = std::exchange(LockTimeout, static_cast<int>(kLockWaitMicros / 1000))] { LockTimeout = setting; });
  MoveDueRowsOf(policy);
  if (!policy.keep_for.empty()) DeleteExpiredRowsOf(policy);
  GiveBackSpaceOf(policy);
}

void Run(const Policy& policy) {
  if (policy.archive == policy.parent) return RunInPlace(policy);
  const InTransaction in_transaction = [&](const std::function<void()>& work) {
    InOwnTransaction([&] {
      AsOwner(policy.parent, work);
      HoldInForce(policy);
    });
  };
  ArchiveRun run{policy.parent, policy.archive, 0, policy.attaches, kLockWaitMicros, [&] { CheckInForce(policy); }};
  const InTransaction with_wait_limit = [&](const std::function<void()>& work) {
    in_transaction([&] { WithLockWaitLimit(run, work); });
  };
  with_wait_limit([&] { run.before = Ago(RangePartitions::Of(policy.parent).key, policy.older_than); });
  ArchivePartitions(run, in_transaction);
  if (policy.keep_for.empty()) return;
  with_wait_limit([&] {
    const RangeKey key = RangePartitions::Of(policy.parent).key;
    const std::string expired = key.Compare("<", Ago(key, policy.keep_for));
    CheckOwner(policy.archive);
    // The archive's triggers fire, and its owner need not be the parent's.
    AsOwner(policy.archive,
            [&] { ExecuteSql(std::format("DELETE FROM ONLY {} WHERE {}", QualifiedName(policy.archive), expired)); });
  });
}

void Record(const Policy& policy, const std::string& error) {
  HoldInForce(policy);
  CatalogTable runs("archive_policy_runs", RowExclusiveLock);
  runs.Delete(policy.parent);
  runs.Insert({int64_t{policy.parent}, int64_t{GetCurrentTimestamp()}, error});
}

void RunAndRecord(const Policy& policy) {
  std::string failure;
  try {
    Run(policy);
  } catch (const PolicyEnded&) {
    throw;
  } catch (...) {
    const Error error = CaughtError();
    Pg(AbortOutOfAnyTransaction);
    InOwnTransaction([&] {
      Tell(WARNING, {error.code, "an archive policy stopped on " + TableName(policy.parent) + ": " + error.message,
                     error.detail, error.hint});
    });
    if (error.code == sqlstate::kQueryCanceled) return;  // Cancelled like an autovacuum. With no record, it stays due.
    failure = error.detail.empty() ? error.message : error.message + ". " + error.detail;
  }
  InOwnTransaction([&] { Record(policy, Storable(failure)); });
}

}  // namespace

std::optional<int64_t> CutoffOfPolicy(Relation table) {
  const auto found = PoliciesFrom(std::format("firn.{} WHERE parent::oid OPERATOR(pg_catalog.=) {}::oid",
                                              PolicyTableName(), RelationGetRelid(table)));
  return found.empty() ? std::nullopt : std::optional(Ago(TimeKeyOf(table), found[0].older_than));
}

void AnswerMoveRequest(Datum segment) {
  AnswerBackend(segment, [](Oid relid) {
    UseWorkersSettings();
    const auto cutoff = [&](Relation table) { return TryToHoldPolicy(relid) ? CutoffOfPolicy(table) : std::nullopt; };
    FlushOutcome outcome;
    try {
      outcome.attempt = MoveDueRows(relid, cutoff, [](long) {}).attempt;
    } catch (...) {
      outcome.failure = CaughtError();
      Pg(AbortOutOfAnyTransaction);
    }
    return std::string(protocol::Encode(outcome).view());
  });
}

void RunArchivePolicies() {
  std::vector<Policy> policies;
  InOwnTransaction([&] { policies = DuePolicies(); });
  for (const Policy& policy : policies) {
    try {
      RunAndRecord(policy);
    } catch (const PolicyEnded&) {
      continue;
    }
  }
}

}  // namespace firn
