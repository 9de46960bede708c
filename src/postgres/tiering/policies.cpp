#include "postgres/tiering/policies.h"

#include "common/text.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"
#include "postgres/tiering/archive_run.h"
#include "postgres/tiering/range_partitions.h"

namespace firn {
namespace {

constexpr int64_t kLockWaitMicros = USECS_PER_MINUTE;  // Other tables and databases wait meanwhile.

struct Policy {
  Oid parent;
  Oid archive;
  bool attaches;
  std::string older_than;
  std::string keep_for;  // Empty for ever.

  bool operator==(const Policy&) const = default;
};

// Thrown to undo a step of a policy that is no longer wanted.
struct PolicyEnded {};

std::vector<Policy> PoliciesFrom(const std::string& source) {
  std::vector<Policy> policies;
  for (const auto& row : QueryRows("SELECT parent::oid, archive::oid, attach, older_than, keep_for FROM " + source))
    policies.push_back({atooid(row[0].c_str()), atooid(row[1].c_str()), row[2] == "t", row[3], row[4]});
  return policies;
}

// For the lock, see the constraint waits_for_restore.
std::vector<Policy> DuePolicies() {
  if (!IsExtensionInstalled()) return {};
  return PoliciesFrom(
      "firn.archive_policies WHERE next_run <= now() AND pg_try_advisory_xact_lock(1718186606, parent::oid::int) "
      "ORDER BY next_run");
}

void CheckInForce(const Policy& policy, const char* locking = "") {
  const auto found =
      PoliciesFrom(std::format("firn.archive_policy_definitions WHERE parent = {}::oid {}", policy.parent, locking));
  if (found != std::vector{policy}) throw PolicyEnded{};
}

// Its removal then waits for this transaction. One that has begun counts as done: we may hold the swap's locks.
void HoldInForce(const Policy& policy) { CheckInForce(policy, "FOR SHARE SKIP LOCKED"); }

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

void Run(const Policy& policy) {
  const InTransaction in_transaction = [&](const std::function<void()>& work) {
    InOwnTransaction([&] {
      AsOwner(policy.parent, work);
      HoldInForce(policy);
    });
  };
  ArchiveRun run{policy.parent, policy.archive, 0, policy.attaches, kLockWaitMicros, [&] { CheckInForce(policy); }};
  const InTransaction patiently = [&](const std::function<void()>& work) {
    in_transaction([&] { WithLockWaitLimit(run, work); });
  };
  patiently([&] { run.before = Ago(RangePartitions::Of(policy.parent).key, policy.older_than); });
  ArchivePartitions(run, in_transaction);
  if (policy.keep_for.empty()) return;
  patiently([&] {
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
    Tell(WARNING, {error.code, "an archive policy stopped: " + error.message, error.detail, error.hint});
    if (error.code == sqlstate::kQueryCanceled) return;  // It gave way, and is still due.
    failure = error.detail.empty() ? error.message : error.message + ". " + error.detail;
  }
  InOwnTransaction([&] { Record(policy, failure); });
}

}  // namespace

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
