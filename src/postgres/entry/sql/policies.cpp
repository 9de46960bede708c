// The functions that write archive policies. firn.add_archive_policy, in the SQL script, checks the tables first.

#include "postgres/catalog/policy_records.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"

namespace firn {
namespace {

bool IsLess(const Interval& left, const Interval& right) {
  return Pg(
      [&] { return DatumGetBool(DirectFunctionCall2(interval_lt, PointerGetDatum(&left), PointerGetDatum(&right))); });
}

bool IsFinite(const Interval& span) {
  return Pg([&] { return DatumGetBool(DirectFunctionCall1(interval_finite, PointerGetDatum(&span))); });
}

// The worker adds these to the time of day, and an overflow there would stop everybody's policies.
void CheckIntervals(const PolicyRecord& policy) {
  constexpr Interval kZero{};
  constexpr Interval kLongestPause{.time = 0, .day = 0, .month = 1000 * MONTHS_PER_YEAR};
  if (!IsLess(policy.older_than, kZero) && IsFinite(policy.older_than) &&
      !IsLess(policy.keep_for.value_or(policy.older_than), policy.older_than) && IsLess(kZero, policy.run_every) &&
      IsLess(policy.run_every, kLongestPause))
    return;
  throw Error(sqlstate::kInvalidParameterValue, "the intervals of the archive policy do not fit together", {},
              "Give a positive older_than and run_every, and a keep_for that is at least older_than.");
}

Datum Store(const Call& call) {
  Pg(PreventCommandIfReadOnly, "firn.store_archive_policy()");
  CheckOwner(call.Table(0));
  const auto span = [&](int index) { return *DatumGetIntervalP(call.Argument(index)); };
  const PolicyRecord policy{.parent = call.Table(0),
                            .archive = call.Table(1),
                            .older_than = span(2),
                            .keep_for = call.IsNull(3) ? std::nullopt : std::optional(span(3)),
                            .attaches = DatumGetBool(call.Argument(4)),
                            .run_every = span(5)};
  CheckIntervals(policy);
  StorePolicy(policy);
  return 0;
}

Datum Delete(const Call& call) {
  Pg(PreventCommandIfReadOnly, "firn.delete_archive_policy()");
  CheckOwner(call.Table(0));
  return BoolGetDatum(RemovePolicy(call.Table(0)));
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(store_archive_policy, Store)
FIRN_SQL_FUNCTION(delete_archive_policy, Delete)
