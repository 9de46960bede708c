#include "postgres/pushdown/generic_plans.h"

#include <algorithm>

#include "postgres/pg/support.h"
#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/scan_methods.h"

namespace firn {
namespace {

// With the real values, PostgreSQL might leave partitions out, or choose an index.
bool HasOnePlan(const RangeTblEntry* entry) {
  if (entry->rtekind != RTE_RELATION || entry->relkind == RELKIND_VIEW) return true;
  return !entry->inh && !OpenRelation(entry->relid, NoLock)->rd_rel->relhasindex;
}

}  // namespace

void FavourGenericPlan(PlannedStmt* statement) {
  auto* node = FIRN_AS(CustomScan, statement->planTree);
  if (node == nullptr || node->methods != &query_pushdown_methods || statement->subplans != NIL) return;
  const auto has_value = [](const void* expression) {
    return AnyNode(expression, [](Node* part) { return IsA(part, Param); });
  };
  if (!has_value(node->custom_exprs)) return;
  const EnginePlan plan = FromPrivate(node->custom_private);
  if (!plan.inputs.empty() || !plan.calls.empty() || !plan.not_pushed_because.empty()) return;
  // A comparison translates alike for any value. A function may have a quicker translation for a constant.
  for (size_t i = 0; i < plan.parameters.size(); ++i) {
    if (plan.parameters[i].use == ParameterSpec::Use::kValue &&
        has_value(list_nth(node->custom_exprs, static_cast<int>(i))))
      return;
  }
  if (std::ranges::all_of(Each<RangeTblEntry>(statement->rtable), HasOnePlan))
    node->scan.plan.startup_cost = node->scan.plan.total_cost = 0;
}

}  // namespace firn
