// Nodes: appends and set operations.

#include "common/text.h"
#include "postgres/pushdown/nodes.h"
#include "postgres/pushdown/partition_scans.h"
#include "postgres/pushdown/plan_versions.h"

namespace firn {
namespace {

constexpr size_t kMaxArms = 200;
constexpr size_t kLeastSharedScans = 8;
constexpr double kRowsPerRequest = 1000;  // Streaming so many rows takes about as long as starting a query.

// Joins the SELECTs of `arms` by `operation`, such as UNION ALL, with each column cast to a common type.
QueryBlock Combine(EngineQuery& query, const std::vector<QueryBlock>& arms, const Needed& needed,
                   const std::string& operation) {
  const std::string alias = query.NewAlias();
  QueryBlock block;
  std::vector<std::string> selects(arms.size(), "SELECT ");
  for (const int number : needed) {
    std::vector<Operand> values;
    values.reserve(arms.size());
    for (const QueryBlock& arm : arms) values.push_back(arm.Value(number));
    Operand column = Unify(values).With(std::format("{}.c{}", alias, number));
    column.explain_expr = arms[0].Value(number).explain_expr;
    block.columns[number].value = std::move(column);
    for (size_t i = 0; i < arms.size(); ++i) selects[i] += std::format("{} AS c{}, ", values[i].sql, number);
  }
  for (size_t i = 0; i < arms.size(); ++i) {
    arms[i].RequireFiltered();
    selects[i] += "TRUE" + arms[i].FromWhere();
    block.engine_rows += arms[i].engine_rows;
    block.streamed_rows += arms[i].streamed_rows;
  }
  block.from = std::format("({}) {}", Join(selects, operation), alias);
  CheckSqlLength(block.from);
  return block;
}

Plan* NoRows(const Plan* like) {
  auto* result = Pg([] { return makeNode(Result); });
  for (TargetEntry* entry : Each<TargetEntry>(like->targetlist)) {
    const Var* var = OuterVar(entry);
    Expr* null = &Pg(makeNullConst, var->vartype, var->vartypmod, var->varcollid)->xpr;
    result->plan.targetlist =
        Pg(lappend, result->plan.targetlist, Pg(makeTargetEntry, null, entry->resno, entry->resname, false));
  }
  result->resconstantqual = AsNode(Pg(lappend, NIL, Pg(makeBoolConst, false, false)));
  return &result->plan;
}

// The heap children of an Append or MergeAppend, without their Sorts, as one plan. Run-time pruning knows children by
// position, so if there is any, an empty Result takes the place of each Iceberg child.
Plan* HeapPart(const EngineQuery& query, Plan* plan) {
  auto* part = Pg([] { return makeNode(Append); });
  part->plan = *plan;
  part->plan.type = T_Append;
  part->plan.initPlan = NIL;
  part->plan.plan_rows = 0;
  const auto* merge = FIRN_AS(MergeAppend, plan);
  part->apprelids = merge != nullptr ? merge->apprelids : reinterpret_cast<Append*>(plan)->apprelids;
  const bool prunes = PruneLike(part, plan);
  for (Plan** place : ChildrenOf(plan)) {
    Plan* child = IsA(*place, Sort) && (*place)->initPlan == NIL ? (*place)->lefttree : *place;
    const bool is_heap = !ReadsIceberg(query.statement, child);
    if (child->async_capable) throw NotPushable{"an asynchronous foreign scan"};
    if (is_heap) part->plan.plan_rows += child->plan_rows;
    if (is_heap || prunes) part->appendplans = Pg(lappend, part->appendplans, is_heap ? child : NoRows(plan));
  }
  part->first_partial_plan = list_length(part->appendplans);
  return list_length(part->appendplans) == 1 ? static_cast<Plan*>(linitial(part->appendplans)) : &part->plan;
}

// An Append over a partitioned table may be ordered: it reads sorted partitions in the order of their bounds. Returns
// one child's Sort, whose keys then describe the whole, or null.
const Sort* SortOfPartitions(const EngineQuery& query, Plan* plan) {
  const auto* append = FIRN_AS(Append, plan);
  const int parent = append != nullptr ? bms_next_member(append->apprelids, -1) : -1;
  if (parent < 0 || rt_fetch(parent, query.statement->rtable)->relkind != RELKIND_PARTITIONED_TABLE) return nullptr;
  const auto children = Each<Plan>(append->appendplans);
  const auto sort = std::ranges::find_if(children, [](const Plan* child) { return IsA(child, Sort); });
  return sort == children.end() ? nullptr : reinterpret_cast<const Sort*>(*sort);
}

}  // namespace

QueryBlock TranslateAppend(EngineQuery& query, Plan* plan, Needed needed) {
  const auto* merge = FIRN_AS(MergeAppend, plan);
  const Sort* sort = SortOfPartitions(query, plan);
  if (merge != nullptr) needed.insert(merge->sortColIdx, merge->sortColIdx + merge->numCols);
  if (sort != nullptr) needed.insert(sort->sortColIdx, sort->sortColIdx + sort->numCols);

  std::vector<QueryBlock> arms;
  bool has_heap_arm = false;
  bool has_ordered_arm = false;
  const std::vector<Plan**> children = ChildrenOf(plan);
  // PostgreSQL's pruning at run time may leave few of very many, and the engine would have to look at each.
  const bool shares_scans = children.size() >= kLeastSharedScans &&
                            (children.size() <= kMaxArms || !PruneLike(Pg([] { return makeNode(Append); }), plan));
  Plan* last_translated = nullptr;
  size_t last_scan = 0;
  size_t last_arm = 0;
  size_t shared_scans = 0;
  for (Plan** child : children) {
    if (shares_scans && last_translated != nullptr && ScansAlike(query, last_translated, *child)) {
      AddToScan(query, last_scan, *child);
      arms[last_arm].engine_rows += std::max((*child)->plan_rows, 1.0);
      ++shared_scans;
    } else if (ReadsIceberg(query.statement, *child)) {
      if (arms.size() >= kMaxArms) throw NotPushable{"it has too many branches"};
      last_translated = *child;
      last_scan = query.plan.scans.size();
      last_arm = arms.size();
      arms.push_back(TranslatePlan(query, *child, needed));
      has_ordered_arm |= !arms.back().order.empty() || arms.back().has_unknown_order;
    } else {
      has_ordered_arm |= !IsPlainHeapScan(*child) && query.has_order_by && !IsA(*child, Result);
      if (!has_heap_arm) arms.push_back(StreamFromPostgres(query, HeapPart(query, plan), needed));
      has_heap_arm = true;
    }
  }
  QueryBlock block = Combine(query, arms, needed, " UNION ALL ");
  // Even with nothing to compute, one request beats very many, unless that sends many of heap's rows to and fro.
  block.only_passes_rows =
      shared_scans < kLeastSharedScans || block.streamed_rows > static_cast<double>(shared_scans) * kRowsPerRequest;
  if (merge != nullptr) {
    block.order = OrderOf(*merge, block);
  } else if (sort != nullptr) {
    block.order = OrderOf(*sort, block);
  }
  block.has_unknown_order = block.order.empty() && has_ordered_arm;
  return block;
}

QueryBlock TranslateSetOp(EngineQuery& query, SetOp* plan, const Needed& needed) {
  const std::optional<SetOperation> operation = ReadSetOperation(plan);
  if (!operation) throw NotPushable{"the engine has no such step"};
  Needed compared;
  for (const SetOperation::Key& key : operation->keys) compared.insert(key.column);
  std::vector<QueryBlock> arms;
  for (Plan* input : operation->inputs) arms.push_back(TranslateInput(query, input, compared));
  const bool intersects = plan->cmd == SETOPCMD_INTERSECT || plan->cmd == SETOPCMD_INTERSECT_ALL;
  const bool keeps_repeats = plan->cmd == SETOPCMD_INTERSECT_ALL || plan->cmd == SETOPCMD_EXCEPT_ALL;
  QueryBlock rows = Combine(query, arms, compared,
                            std::format(" {}{} ", intersects ? "INTERSECT" : "EXCEPT", keeps_repeats ? " ALL" : ""));
  for (const SetOperation::Key& key : operation->keys) {
    const Operand& value = rows.Value(key.column);
    const std::string& symbol = ComparisonOf(key.comparison);
    if (ComparisonKey(value, key.collation, /*is_ordered=*/false) != value.sql)
      throw NotPushable{"equal values of " + TypeNameOf(value.base_type) + " may differ"};
    if (plan->strategy == SETOP_SORTED && symbol != "=")
      rows.order.push_back({value, key.comparison, key.collation, key.nulls_first});
  }
  if (operation->marker != InvalidAttrNumber) {
    rows.columns[operation->marker].value =
        Operand::Of("CAST(0 AS INTEGER)", Codec::ForEngine(INT4OID, -1, CurrentMemoryContext));
  }
  Expressions expressions(query, {{OUTER_VAR, &rows}});
  return ApplyQualAndTargets(expressions, &plan->plan, needed, rows);
}

}  // namespace firn
