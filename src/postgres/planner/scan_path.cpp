#include "postgres/planner/scan_path.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/executor/scan_node.h"
#include "postgres/planner/filters.h"

namespace firn {
namespace {

constexpr double kEngineRowCostShare = 0.05;  // Of PostgreSQL's for a row.

bool IsTarget(PlannerInfo* root, RelOptInfo* rel) {
  return root->parse->commandType != CMD_SELECT && bms_is_member(static_cast<int>(rel->relid), root->all_result_relids);
}

bool IsLocked(PlannerInfo* root, RelOptInfo* rel) {
  return std::ranges::any_of(Each<PlanRowMark>(root->rowMarks), [&](const PlanRowMark* mark) {
    return mark->rti == rel->relid && RowMarkRequiresRowShareLock(mark->markType);
  });
}

bool HasTriggers(PlannerInfo* root, Index index) {
  return OpenRelation(planner_rt_fetch(index, root)->relid, NoLock)->trigdesc != nullptr;
}

// Whether the statement will fetch this table's rows by TID, and whether it may read on before it does.
void PlanFetches(PlannerInfo* root, RelOptInfo* rel, EnginePlan& plan) {
  const Query* query = root->parse;
  const bool is_alone = bms_num_members(root->all_baserels) == 1;
  if (IsLocked(root, rel)) plan.full_rows = plan.fetched_late = true;
  if (!IsTarget(root, rel)) return;
  const bool has_triggers = HasTriggers(root, rel->relid) || HasTriggers(root, query->resultRelation);
  const bool is_blind_delete = query->commandType == CMD_DELETE && query->returningList == NIL && !has_triggers;
  plan.full_rows |= !is_blind_delete;
  plan.fetched_late |= plan.full_rows && (has_triggers || !is_alone || query->commandType == CMD_MERGE);
  // Beside another writer in one statement, a row could be counted twice.
  plan.deletes_matches = is_blind_delete && is_alone && root->query_level == 1 && !query->hasModifyingCTE &&
                         root->rowMarks == NIL && !Pg(contain_volatile_functions, AsNode(query->jointree));
}

// The attributes that PostgreSQL reads from the scan's slot. Returns whether ctid is one of them.
bool FindUsedAttributes(const TableLayout& layout, Index index, std::initializer_list<List*> expressions,
                        std::set<AttrNumber>& attnums) {
  Bitmapset* used = nullptr;
  for (List* list : expressions) Pg(pull_varattnos, AsNode(list), index, &used);
  const auto is_used = [&](int attnum) { return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used); };
  for (const int attnum : {MinTransactionIdAttributeNumber, MinCommandIdAttributeNumber,
                           MaxTransactionIdAttributeNumber, MaxCommandIdAttributeNumber}) {
    if (!is_used(attnum)) continue;
    throw Error(sqlstate::kFeatureNotSupported, "rows of Iceberg tables have no xmin, xmax, cmin or cmax", {},
                "Iceberg keeps no transaction ids; leave the column out.");
  }
  for (const Codec& codec : layout.codecs) {
    if (is_used(codec.number) || is_used(InvalidAttrNumber)) attnums.insert(codec.number);
  }
  return is_used(SelfItemPointerAttributeNumber);
}

Plan* MakeScanPlan(PlannerInfo* root, RelOptInfo* rel, CustomPath* path, List* targets, List* restrictions) {
  const LayoutPointer layout = LayoutOfRel(root, rel);
  Translator translator(root, rel);
  List* per_row = NIL;  // The others go to a node above.
  for (RestrictInfo* restriction : Each<RestrictInfo>(restrictions)) {
    if (!restriction->pseudoconstant) per_row = Pg(lappend, per_row, restriction);
  }
  Filters filters = SplitFilters(translator, per_row);

  EnginePlan plan{.pruning = std::move(filters.pruning), .is_cursor = MayBeUpdatableCursor(root)};
  PlanFetches(root, rel, plan);
  std::set<AttrNumber> used;
  const bool uses_ctid =
      FindUsedAttributes(*layout, rel->relid, {path->path.pathtarget->exprs, targets, filters.local}, used);
  if (layout->external) plan.full_rows = plan.fetched_late = plan.deletes_matches = false;  // It has no TIDs.
  plan.numbered = !layout->external && (uses_ctid || plan.full_rows || plan.is_cursor);

  std::vector<std::string> columns;
  for (const Codec& codec : layout->codecs) {
    if (used.contains(codec.number)) {
      plan.outputs.push_back(
          {.column = static_cast<int32>(columns.size()), .slot_index = codec.number - 1, .attnum = codec.number});
    }
    if (used.contains(codec.number) || plan.full_rows) columns.push_back(translator.Column(codec.number).value_or(""));
  }
  if (plan.numbered) {
    plan.outputs.push_back({.finish = OutputSpec::Finish::kRowNumber, .column = static_cast<int32>(columns.size())});
    columns.emplace_back(protocol::kRowNumberSql);
  }
  if (plan.full_rows && layout->has_lineage()) columns.emplace_back(protocol::kRowLineageSql);
  plan.sql = "SELECT " + (columns.empty() ? "TRUE" : Join(columns, ", ")) + filters.from_where;

  auto* node = Pg([] { return makeNode(CustomScan); });
  node->scan.scanrelid = rel->relid;
  node->scan.plan.targetlist = targets;
  node->scan.plan.qual = filters.local;
  node->flags = path->flags;
  node->custom_exprs = translator.Finish(plan);
  node->custom_private = ToPrivate(plan);
  node->methods = &kTableScanMethods;
  return &node->scan.plan;
}

constexpr CustomPathMethods kPathMethods = {
    .CustomName = "Iceberg Scan",
    .PlanCustomPath = [](PlannerInfo* root, RelOptInfo* rel, CustomPath* path, List* targets, List* restrictions,
                         List*) {
      return Enter([&] { return MakeScanPlan(root, rel, path, targets, restrictions); });
    }};

}  // namespace

LayoutPointer LayoutOfRel(PlannerInfo* root, RelOptInfo* rel) {
  return LayoutOf(OpenRelation(planner_rt_fetch(rel->relid, root)->relid, NoLock).get());
}

bool MayBeUpdatableCursor(PlannerInfo* root) {
  // The planner is told nothing more of a cursor than to favour its first rows.
  const Query* query = root->parse;
  return root->query_level == 1 && root->tuple_fraction > 0 && query->commandType == CMD_SELECT &&
         query->limitCount == nullptr && query->sortClause == NIL && query->groupClause == NIL && !query->hasAggs &&
         query->distinctClause == NIL;
}

void ReplaceScanPaths(PlannerInfo* root, RelOptInfo* rel) {
  // Workers cannot see this transaction's pending changes.
  rel->consider_parallel = false;
  rel->partial_pathlist = NIL;
  for (Path* path : Each<Path>(rel->pathlist)) path->parallel_safe = false;
  // Only PostgreSQL's own TID scan can run WHERE CURRENT OF.
  if (rel->fdwroutine == nullptr &&
      std::ranges::any_of(Each<RestrictInfo>(rel->baserestrictinfo),
                          [](const RestrictInfo* restriction) { return IsA(restriction->clause, CurrentOfExpr); })) {
    return;
  }

  auto* custom = Pg([] { return makeNode(CustomPath); });
  custom->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN | CUSTOMPATH_SUPPORT_PROJECTION;
  custom->methods = &kPathMethods;
  Path& path = custom->path;
  path.pathtype = T_CustomScan;
  path.parent = rel;
  path.pathtarget = rel->reltarget;
  path.param_info = Pg(get_baserel_parampathinfo, root, rel, rel->lateral_relids);
  path.rows = path.param_info != nullptr ? path.param_info->ppi_rows : rel->rows;
  path.startup_cost = kEngineStartupCost;
  path.total_cost = path.startup_cost + cpu_tuple_cost * (rel->tuples * kEngineRowCostShare + path.rows);
  rel->pathlist = NIL;
  Pg(add_path, rel, &path);
}

}  // namespace firn
