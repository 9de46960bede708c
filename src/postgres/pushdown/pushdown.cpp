#include "postgres/pushdown/pushdown.h"

#include <map>

#include "postgres/pushdown/archive_gate.h"
#include "postgres/pushdown/generic_plans.h"
#include "postgres/pushdown/plan_nodes.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/scan_methods.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

// The node's name in the "Not Pushed Down" line of EXPLAIN.
std::string StepName(const Plan* plan) {
  static const std::map<NodeTag, const char*> names = {
      {T_NestLoop, "Join"},        {T_HashJoin, "Join"},         {T_MergeJoin, "Join"},
      {T_Agg, "Aggregate"},        {T_Group, "Aggregate"},       {T_Sort, "Sort"},
      {T_IncrementalSort, "Sort"}, {T_Limit, "Limit"},           {T_Unique, "Unique"},
      {T_WindowAgg, "WindowAgg"},  {T_SetOp, "SetOp"},           {T_Append, "Append"},
      {T_MergeAppend, "Append"},   {T_ProjectSet, "ProjectSet"}, {T_RecursiveUnion, "Recursive Union"}};
  return names.contains(nodeTag(plan)) ? names.at(nodeTag(plan)) : "Output";
}

constexpr double kMostRowsOfEarlyStop = 10'000;

// What the nodes above a plan ask of it.
struct Demands {
  bool keeps_order = false;  // They may depend on the order of its rows.
  bool scans_only = false;   // They lock or change single rows, so each table must keep a scan node of its own.
  bool is_whole = false;     // It is the whole of a query, or all that an INSERT inserts.
  std::vector<std::string> not_pushed_because;
  bool stops_early = false;      // A Limit will take only its first rows, which PostgreSQL finds by an index.
  const Limit* limit = nullptr;  // If that is right above, but for steps that keep every row.
};

// A lookup stays a node of its own. To find that out by a translation that fails would take longer than the query.
bool OnlyLooksUp(Plan* plan) {
  if (const CustomScan* scan = AsUntranslatedScan(plan)) {
    const std::optional<LookupSpec> lookup = FromPrivate(scan->custom_private).lookup;
    return lookup && lookup->most_loops >= 1 && bms_is_empty(plan->extParam);
  }
  return !IsA(plan, CteScan) && std::ranges::all_of(ChildrenOf(plan), [](Plan** child) { return OnlyLooksUp(*child); });
}

bool HasSecurityBarrier(const PlannedStmt* statement) {
  return std::ranges::any_of(Each<RangeTblEntry>(statement->rtable), &RangeTblEntry::security_barrier);
}

// The expressions of the plan's columns that no step sorts by.
std::set<const Expr*> FinalTargets(const Plan* plan) {
  std::set<const Expr*> targets;
  std::set<int> sort_keys;
  for (;; plan = plan->lefttree) {
    const bool sorts = IsA(plan, Sort) || IsA(plan, IncrementalSort);
    const auto* sort = reinterpret_cast<const Sort*>(plan);
    if (sorts) sort_keys.insert(sort->sortColIdx, sort->sortColIdx + sort->numCols);
    if (!sorts && !IsA(plan, Limit)) break;
  }
  for (const TargetEntry* target : Each<TargetEntry>(plan->targetlist)) {
    if (!sort_keys.contains(target->resno)) targets.insert(target->expr);
  }
  return targets;
}

// Walks a plan from the top, and replaces the first node on each branch that translates with all that is under it.
class Replacer {
 public:
  Replacer(PlannedStmt* statement, bool has_order_by, bool scans_only)
      : empty_query_{statement, has_order_by, UnsafeInitPlanParams(statement), HasSecurityBarrier(statement)},
        scans_only_(scans_only) {}

  void Replace(Plan*& plan, Demands demands) const {
    Pg(check_stack_depth);
    CheckForInterrupts();
    if (!ReadsIceberg(empty_query_.statement, plan)) return;
    CustomScan* untranslated = AsUntranslatedScan(plan);
    // These nodes stay PostgreSQL's: they only hold rows for their parent, or they change or lock rows.
    const bool is_wrapper =
        IsA(plan, Hash) || IsA(plan, Material) || IsA(plan, Memoize) || IsA(plan, ModifyTable) || IsA(plan, LockRows);
    const bool table_scan_suffices = untranslated != nullptr && ((!demands.is_whole && !HasSubPlans(plan)) ||
                                                                 FromPrivate(untranslated->custom_private).lookup);
    if (IsA(plan, Limit) && plan->plan_rows <= kMostRowsOfEarlyStop)
      demands.stops_early = ReadsHeapInOrder(empty_query_.statement, plan->lefttree);
    if (!scans_only_ && !demands.scans_only && !demands.stops_early && !is_wrapper && !table_scan_suffices &&
        !OnlyLooksUp(plan)) {
      try {
        if (TryPushDown(plan, demands)) return;
      } catch (const NotPushable& refusal) {
        AddReason(demands.not_pushed_because, StepName(plan), refusal.reason);
      }
    }
    if (untranslated != nullptr) {
      plan = MakeTableScan(empty_query_, untranslated, demands.not_pushed_because);
      return;
    }
    if (!scans_only_ && demands.scans_only) FilterByJoin(plan, demands);
    Plan* parent = plan;
    Demands on_children = DemandsOnChildren(parent, demands);
    if (AppendsArchive(empty_query_.statement, parent)) {
      if (demands.limit != nullptr) PassLimitDown(demands.limit, parent);
      plan = AddGates(empty_query_.statement, parent, scans_only_ || demands.scans_only);
      on_children.stops_early = false;
    }
    for (Plan** child : ChildrenOf(parent)) {
      Replace(*child, on_children);
      on_children.stops_early = false;  // Only a join's outer side does.
    }
  }

 private:
  static bool HasSubPlans(const Plan* scan) {
    return Pg(contain_subplans, AsNode(scan->qual)) || Pg(contain_subplans, AsNode(scan->targetlist));
  }

  bool TryPushDown(Plan*& plan, const Demands& demands) const {
    EngineQuery query = empty_query_;
    query.final_targets = FinalTargets(plan);
    QueryBlock block = TranslatePlan(query, plan, AllColumns(plan));
    if (block.only_passes_rows || (AsUntranslatedScan(plan) != nullptr && block.local_conds != NIL)) return false;
    plan = MakePushdown(query, plan, std::move(block), demands.keeps_order, demands.not_pushed_because);
    Plan* node = plan;
    // MakePushdown may have put a Sort on top. The CustomScan's children may still have untranslated scans.
    while (!IsA(node, CustomScan)) node = node->lefttree;
    for (Plan** stream : ChildrenOf(node)) Replace(*stream, {.keeps_order = true});
    return true;
  }

  void FilterByJoin(Plan* join, Demands& demands) const {
    const std::optional<JoinFilter> filter = FindJoinFilter(empty_query_.statement, join);
    if (!filter) return;
    try {
      *filter->scan = MakeJoinedTableScan(empty_query_, *filter, demands.not_pushed_because);
      for (Plan** copy : ChildrenOf(*filter->scan)) Replace(*copy, {.scans_only = true});
    } catch (const NotPushable& refusal) {
      AddReason(demands.not_pushed_because, "Join", refusal.reason);
    }
  }

  Demands DemandsOnChildren(const Plan* plan, Demands demands) const {
    const auto* change = FIRN_AS(ModifyTable, plan);
    const auto* aggregate = FIRN_AS(Agg, plan);
    const bool reads_in_order = (aggregate != nullptr && aggregate->aggstrategy != AGG_HASHED) || IsA(plan, Group) ||
                                IsA(plan, Unique) || IsA(plan, WindowAgg) || IsA(plan, MergeJoin) ||
                                IsA(plan, MergeAppend) || IsA(plan, SetOp) || IsA(plan, IncrementalSort);
    demands.keeps_order =
        reads_in_order || (!IsA(plan, Sort) && !IsA(plan, Hash) && (demands.keeps_order || empty_query_.has_order_by));
    demands.is_whole = change != nullptr && change->operation == CMD_INSERT;
    if (IsA(plan, LockRows) || (change != nullptr && !demands.is_whole)) demands.scans_only = true;
    if (IsA(plan, SubqueryScan)) demands.scans_only = false;
    const bool keeps_rows = (IsA(plan, Result) || IsA(plan, SubqueryScan)) && plan->qual == NIL;
    if (!keeps_rows) demands.limit = FIRN_AS(Limit, plan);
    return demands;
  }

  // Each attempt at a translation starts from a copy of it.
  const EngineQuery empty_query_;
  const bool scans_only_;
};

void FindCteScans(Plan* plan, std::set<int>& scanned) {
  if (const auto* scan = FIRN_AS(CteScan, plan)) scanned.insert(scan->ctePlanId);
  for (Plan** child : ChildrenOf(plan)) FindCteScans(*child, scanned);
}

// So that EXPLAIN does not show a second plan for a CTE that the engine has taken over.
void ForgetUnscannedCtes(const PlannedStmt* statement, Plan* plan, const std::set<int>& scanned) {
  List* kept = NIL;
  for (SubPlan* subplan : Each<SubPlan>(plan->initPlan)) {
    // A fallback plan may yet scan the CTE. If the CTE depends on outer rows (extParam), its initPlan entry is what
    // makes the executor reset it for each of them, so that entry stays.
    const bool is_unused = subplan->subLinkType == CTE_SUBLINK && !scanned.contains(subplan->plan_id) &&
                           !statement->hasModifyingCTE &&
                           bms_is_empty(SubplanOf(statement, subplan->plan_id)->extParam);
    if (!is_unused) kept = Pg(lappend, kept, subplan);
  }
  plan->initPlan = kept;
  for (Plan** child : ChildrenOf(plan)) ForgetUnscannedCtes(statement, *child, scanned);
}

void ReplaceAll(PlannedStmt* statement, bool has_order_by, bool scans_only) {
  const Replacer replacer(statement, has_order_by, scans_only);
  replacer.Replace(statement->planTree, {.keeps_order = has_order_by, .is_whole = true});
  std::set<int> scanned;
  FindCteScans(statement->planTree, scanned);
  // A subplan refers only to those with lower ids. Going backward, these are still as PostgreSQL made them, and can be
  // translated as part of it.
  for (int id = list_length(statement->subplans); id > 0; --id) {
    auto*& plan = reinterpret_cast<Plan*&>(statement->subplans->elements[id - 1].ptr_value);
    if (plan == nullptr) continue;
    replacer.Replace(plan, {.keeps_order = has_order_by || scanned.contains(id)});
    FindCteScans(plan, scanned);
  }
  ForgetUnscannedCtes(statement, statement->planTree, scanned);
}

std::vector<CustomScan*> FindNodes(const PlannedStmt* statement, const CustomScanMethods& kind) {
  std::vector<CustomScan*> found;
  for (Plan* plan : AllNodes(statement)) {
    if (auto* scan = FIRN_AS(CustomScan, plan); scan != nullptr && scan->methods == &kind) found.push_back(scan);
  }
  return found;
}

}  // namespace

void PushDown(PlannedStmt* statement, bool has_order_by) {
  Bitmapset* scans = nullptr;
  for (const CustomScan* scan : FindNodes(statement, untranslated_scan_methods))
    scans = Pg(bms_add_member, scans, static_cast<int>(scan->scan.scanrelid));
  const bool may_all_be_pruned = MayPruneAtStart(statement) && !Pg(bms_overlap, scans, UnprunableRelations(statement));
  auto* scans_only_plan = static_cast<PlannedStmt*>(may_all_be_pruned ? Pg(copyObjectImpl, statement) : nullptr);
  ReplaceAll(statement, has_order_by, /*scans_only=*/!IsPushdownEnabled());
  FavourGenericPlan(statement);

  // AvoidEngineIfPruned needs the second plan, and the range table indexes of the Iceberg scans. A PlannedStmt has no
  // room for an extension's data, so they go at the end of the first Query Pushdown's custom_private.
  const std::vector<CustomScan*> nodes = FindNodes(statement, query_pushdown_methods);
  if (scans_only_plan == nullptr || nodes.empty()) return;
  ReplaceAll(scans_only_plan, has_order_by, /*scans_only=*/true);
  List* indexes = NIL;  // Before PostgreSQL 16 a Bitmapset is not a Node, so copyObject could not copy it in a List.
  for (int i = bms_next_member(scans, -1); i >= 0; i = bms_next_member(scans, i)) indexes = Pg(lappend_int, indexes, i);
  nodes[0]->custom_private = Pg(lappend, Pg(lappend, nodes[0]->custom_private, scans_only_plan), indexes);
}

Plan* FallbackPlan(PlannedStmt* statement, const CustomScan* node) {
  auto* plan = static_cast<Plan*>(Pg(copyObjectImpl, OriginalOf(node)));
  if (node->methods == &table_scan_methods)
    return MakeUnfilteredTableScan({.statement = statement}, AsUntranslatedScan(plan));
  Replacer(statement, /*has_order_by=*/false, /*scans_only=*/true).Replace(plan, {});
  return plan;
}

Plan* BranchBehindGate(PlannedStmt* statement, const CustomScan* gate, bool scans_only) {
  auto* plan = static_cast<Plan*>(Pg(copyObjectImpl, OriginalOf(gate)));
  const bool is_sorted = AsUntranslatedScan(plan) == nullptr;
  Replacer(statement, is_sorted, scans_only).Replace(plan, {.keeps_order = is_sorted});
  return plan;
}

void AvoidEngineIfPruned(QueryDesc* query, int executor_flags) {
  if (!MayPruneAtStart(query->plannedstmt)) return;
  const std::vector<CustomScan*> nodes = FindNodes(query->plannedstmt, query_pushdown_methods);
  if (nodes.empty() || list_length(nodes[0]->custom_private) == kPrivateItems) return;
  auto* scans_only_plan = static_cast<PlannedStmt*>(list_nth(nodes[0]->custom_private, kPrivateItems));
  auto* iceberg_scans = static_cast<List*>(llast(nodes[0]->custom_private));
  if (!Pg(bms_overlap_list, UnprunedRelations(scans_only_plan, query, executor_flags), iceberg_scans))
    query->plannedstmt = scans_only_plan;
}

}  // namespace firn
