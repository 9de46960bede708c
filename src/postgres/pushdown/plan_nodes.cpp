#include "postgres/pushdown/plan_nodes.h"

#include "common/text.h"
#include "iceberg/values/value_range.h"
#include "postgres/pushdown/engine_faults.h"
#include "postgres/pushdown/plan_effects.h"
#include "postgres/pushdown/scan_methods.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

// Writes the final SQL, `SELECT columns rest`, and stores in `node` all that the executor needs of `query`.
void FillCustomScan(CustomScan* node, EngineQuery& query, const std::vector<std::string>& columns,
                    const std::string& rest, Plan* original) {
  const std::string with = query.definitions.empty() ? "" : "WITH " + Join(query.definitions, ", ") + " ";
  query.plan.sql = with + "SELECT " + (columns.empty() ? "TRUE" : Join(columns, ", ")) + rest;
  CheckSqlLength(query.plan.sql);
  node->custom_exprs = Pg(list_concat_copy, query.parameters, query.calls);
  // `original` is copied, because it shares subtrees with `query.streams`, in which scans are yet to be replaced.
  node->custom_private = ToPrivate(query.plan, static_cast<Plan*>(Pg(copyObjectImpl, original)));
  for (Plan* stream : query.streams) node->custom_plans = Pg(lappend, node->custom_plans, stream);
  for (SubPlan* init_plan : query.init_plans)
    node->scan.plan.initPlan = Pg(list_append_unique_ptr, node->scan.plan.initPlan, init_plan);
  for (const ScanSpec& scan : query.plan.scans)
    node->custom_relids = Pg(bms_add_member, node->custom_relids, static_cast<int>(scan.range_table_index));
}

// Turns `ctid = '(0,1)'` into a test of the row number, so that the engine does not return every row. PostgreSQL still
// checks the condition.
std::optional<std::string> RowNumberTest(Expr* clause) {
  const auto* comparison = FIRN_AS(OpExpr, clause);
  if (comparison == nullptr || comparison->opfuncid != F_TIDEQ) return std::nullopt;
  const auto* column = FIRN_AS(Var, linitial(comparison->args));
  const auto* tid = FIRN_AS(Const, lsecond(comparison->args));
  if (column == nullptr || column->varattno != SelfItemPointerAttributeNumber || tid == nullptr || tid->constisnull)
    return std::nullopt;
  return std::format("{} = {}", protocol::kRowNumberSql,
                     ToRowNumber(*DatumGetItemPointer(tid->constvalue)).value_or(protocol::kRowNumberLimit));
}

// Returns whether any is used. The application of a table that is tiered in place may do that.
bool CheckTransactionColumns(const TableLayout& layout, const std::set<int>& used) {
  for (const int attnum : {MinTransactionIdAttributeNumber, MinCommandIdAttributeNumber,
                           MaxTransactionIdAttributeNumber, MaxCommandIdAttributeNumber}) {
    if (!used.contains(attnum)) continue;
    if (layout.is_tiered()) return true;
    throw Error(sqlstate::kFeatureNotSupported, "rows of Iceberg tables have no xmin, xmax, cmin or cmax", {},
                "Iceberg keeps no transaction ids; leave the column out.");
  }
  return false;
}

// See ColumnSpec::is_storable.
bool IsStorable(const Operand& value) {
  if (value.origin) return false;
  switch (value.storage) {
    case Storage::kNumeric:
      return false;
    // A computed value may be one that EncodeValue refuses, such as infinity or 24:00:00, or may hold one.
    case Storage::kDate:
    case Storage::kTime:
    case Storage::kTimestamp:
    case Storage::kInterval:
    case Storage::kComposite:
    case Storage::kArray:
    case Storage::kNestedJsonb:
      return value.is_stored;
    default:
      return true;
  }
}

// Collects the select list of a Query Pushdown, which is also its custom_scan_tlist. Equal values share a column.
class Outputs {
 public:
  Outputs(EngineQuery& query, CustomScan* node, const QueryBlock& block) : query_(query), node_(node), block_(block) {}

  // A Var for `value` in the scan slot, with the type, typmod and collation of the expression `like`.
  Expr* Of(const Operand& value, const void* like) {
    const Node* expected = AsNode(like);
    const Oid type = Pg(exprType, expected);
    const auto [entry, is_new] = places_.try_emplace({value.sql, type}, sql.size());
    if (is_new) {
      const auto index = static_cast<int32>(sql.size());
      query_.plan.outputs.push_back(value.AsColumn(index));
      query_.plan.outputs.back().is_storable = IsStorable(value);
      sql.push_back(value.sql);
      const bool is_shown = value.explain_expr != nullptr && Pg(exprType, AsNode(value.explain_expr)) == type;
      Expr* shown = is_shown ? value.explain_expr : &Pg(makeNullConst, type, -1, Oid{InvalidOid})->xpr;
      node_->custom_scan_tlist =
          Pg(lappend, node_->custom_scan_tlist,
             Pg(makeTargetEntry, shown, static_cast<AttrNumber>(index + 1), static_cast<char*>(nullptr), false));
    }
    return &Pg(makeVar, INDEX_VAR, static_cast<AttrNumber>(entry->second + 1), type, Pg(exprTypmod, expected),
               Pg(exprCollation, expected), Index{0})
                ->xpr;
  }

  // The residual, with its Vars pointing to the scan slot.
  Expr* Of(Expr* residual) {
    return MutateExpression(residual, [&](Node* node) {
      return IsA(node, Var) ? AsNode(Of(block_.residual_inputs.at(reinterpret_cast<Var*>(node)->varattno), node))
                            : nullptr;
    });
  }

  std::vector<std::string> sql;

 private:
  EngineQuery& query_;
  CustomScan* node_;
  const QueryBlock& block_;
  std::map<std::pair<std::string, Oid>, size_t> places_;
};

// Has PostgreSQL sort the rows of `child`. Sort keys that its target list lacks are added as resjunk columns, which a
// Result on top removes again.
Plan* SortAbove(Plan* child, const std::vector<OrderKey>& order, Outputs& outputs) {
  const int visible = list_length(child->targetlist);
  auto* sort = Pg([] { return makeNode(Sort); });
  sort->numCols = static_cast<int>(order.size());
  Pg([&] {
    sort->sortColIdx = palloc_array(AttrNumber, order.size());
    sort->sortOperators = palloc_array(Oid, order.size());
    sort->collations = palloc_array(Oid, order.size());
    sort->nullsFirst = palloc_array(bool, order.size());
  });
  for (size_t i = 0; i < order.size(); ++i) {
    const OrderKey& key = order[i];
    Expr* column = outputs.Of(key.value, Pg(makeNullConst, key.value.base_type, -1, key.collation));
    const auto entries = Each<TargetEntry>(child->targetlist);
    const auto place = std::ranges::find_if(entries, [&](const TargetEntry* entry) {
      return IsA(entry->expr, Var) &&
             reinterpret_cast<Var*>(entry->expr)->varattno == reinterpret_cast<Var*>(column)->varattno;
    });
    sort->sortColIdx[i] = static_cast<AttrNumber>(place - entries.begin() + 1);
    if (place == entries.end())
      child->targetlist = Pg(lappend, child->targetlist,
                             Pg(makeTargetEntry, column, sort->sortColIdx[i], static_cast<char*>(nullptr), true));
    sort->sortOperators[i] = key.sort_operator;
    sort->collations[i] = key.collation;
    sort->nullsFirst[i] = key.nulls_first;
  }
  Plan* sorted = PlaceAbove(&sort->plan, child, list_length(child->targetlist));
  if (list_length(child->targetlist) == visible) return sorted;
  return PlaceAbove(&Pg([] { return makeNode(Result); })->plan, sorted, visible);
}

// Leaves in the scan's predicate the conditions that a lookup can use. Returns false, having done nothing, if it would
// have none to go by.
bool KeepKeyConditions(EnginePlan& plan, const TableLayout& layout) {
  iceberg::Predicate& pruning = plan.scans[0].pruning;
  const auto is_usable = [&](const iceberg::Predicate& condition) {
    const std::optional<size_t> column = layout.Find(static_cast<AttrNumber>(condition.field));
    return column && iceberg::IsKeyCondition(condition, layout.codecs[*column].type);
  };
  if (!plan.lookup.value().is_by_hash && std::ranges::none_of(pruning.operands, is_usable)) return false;
  std::erase_if(pruning.operands, std::not_fn(is_usable));
  return true;
}

Plan* TableScan(EngineQuery& query, CustomScan* untranslated, const std::vector<std::string>& not_pushed_because,
                bool pushes_conditions, const JoinFilter* join_filter = nullptr) {
  auto* node = Pg([] { return makeNode(CustomScan); });
  *node = *untranslated;
  node->methods = &table_scan_methods;
  node->custom_relids = Pg(bms_copy, untranslated->custom_relids);
  const auto varno = static_cast<int>(untranslated->scan.scanrelid);
  const SharedLayout layout = LayoutOf(rt_fetch(varno, query.statement->rtable)->relid);
  Needed stored;
  for (const Codec& codec : layout->codecs) stored.insert(codec.number);

  // Rows are looked up by number, so they must come in ascending order. DuckDB runs a subquery as a join, which may
  // reorder them.
  query.allows_subqueries = false;
  const QueryBlock table = OpenScan(query, untranslated, stored);
  QueryBlock block = table;
  block.keeps_vars = true;
  if (pushes_conditions) {
    iceberg::Predicate pruning = Expressions(query, {{varno, &table}}).Filter(untranslated->scan.plan.qual, block);
    query.plan.scans[0].pruning = std::move(pruning);
  } else {
    block.local_conds = untranslated->scan.plan.qual;
    query.plan.scans[0].pruning = {iceberg::Predicate::Op::kUnknown};
  }
  std::optional<LookupSpec>& lookup = query.plan.lookup = FromPrivate(untranslated->custom_private).lookup;
  if (lookup && (!pushes_conditions || !KeepKeyConditions(query.plan, *layout))) lookup.reset();
  if (lookup) {
    block.where.clear();
    query.calls = NIL;
    query.plan.calls.clear();
    block.local_conds = untranslated->scan.plan.qual;
  }
  if (join_filter != nullptr) ApplyJoinFilter(query, *join_filter, table, block);
  Plan* original = block.where.empty() && join_filter == nullptr ? nullptr : &untranslated->scan.plan;
  node->scan.plan.qual = block.local_conds;
  for (Expr* condition : Each<Expr>(block.local_conds)) {
    if (const auto test = RowNumberTest(condition)) block.where.push_back(*test);
  }

  Needs needs = NeedsOf(&node->scan.plan, AllColumns(&node->scan.plan));
  const std::set<int>& used = needs[varno];

  query.plan.rows = FromPrivate(untranslated->custom_private).rows;
  RowUse& rows = query.plan.rows;
  if (layout->external) rows = {};  // A foreign table's rows have no TIDs.
  rows.has_xids = CheckTransactionColumns(*layout, used);
  rows.numbered = !layout->external &&
                  (used.contains(SelfItemPointerAttributeNumber) || rows.has_xids || rows.full_rows || rows.is_cursor);

  std::vector<std::string> columns;
  if (lookup) {
    query.plan.scans[0].attnums.clear();
    rows.deletes_matches = false;
  }
  for (size_t i = 0; i < layout->codecs.size(); ++i) {
    const AttrNumber attnum = layout->codecs[i].number;
    const bool is_used = used.contains(AttributeOf(layout->codecs[i])) || used.contains(InvalidAttrNumber);
    if (is_used)
      query.plan.outputs.push_back({.column = static_cast<int32>(columns.size()),
                                    .slot_index = AttributeOf(layout->codecs[i]) - 1,
                                    .origin = Origin{0, attnum}});
    if (!is_used && !rows.full_rows) continue;
    // As it is stored, which for a column with a scale field is not its value in the engine.
    columns.push_back(layout->Find(ScaleFieldOf(attnum)) ? SqlIdentifier(EngineName(*layout, i))
                                                         : table.Value(attnum).sql);
    if (lookup) query.plan.scans[0].attnums.push_back(attnum);
  }
  if (rows.numbered) {
    query.plan.outputs.push_back({.column = static_cast<int32>(columns.size())});
    columns.emplace_back(protocol::kRowNumberSql);
  }
  if (rows.full_rows && layout->has_lineage()) columns.emplace_back(protocol::kRowLineageSql);
  if (!lookup) {
    query.plan.not_pushed_because = not_pushed_because;
    for (const std::string& reason : block.local_conds_reasons)
      AddReason(query.plan.not_pushed_because, "Filter", reason);
  }
  const bool must_sort = join_filter != nullptr && rows.numbered;
  FillCustomScan(node, query, columns,
                 block.FromWhere() + (must_sort ? std::string(" ORDER BY ") + protocol::kRowNumberSql : ""), original);
  return &node->scan.plan;
}

}  // namespace

void AddReason(std::vector<std::string>& reasons, const std::string& step, const std::string& reason) {
  const std::string ending = ": " + reason;
  const auto known = std::ranges::find_if(reasons, [&](const std::string& one) { return one.ends_with(ending); });
  if (known == reasons.end()) {
    reasons.push_back(step + ending);
  } else if (step != "Output") {
    *known = step + ending;
  }
}

Plan* MakeTableScan(EngineQuery query, CustomScan* untranslated, const std::vector<std::string>& not_pushed_because) {
  return TableScan(query, untranslated, not_pushed_because, /*pushes_conditions=*/true);
}

Plan* MakeJoinedTableScan(EngineQuery query, const JoinFilter& filter,
                          const std::vector<std::string>& not_pushed_because) {
  return TableScan(query, AsUntranslatedScan(*filter.scan), not_pushed_because, /*pushes_conditions=*/true, &filter);
}

Plan* MakeUnfilteredTableScan(EngineQuery query, CustomScan* untranslated) {
  return TableScan(query, untranslated, {}, /*pushes_conditions=*/false);
}

Plan* MakePushdown(EngineQuery& query, Plan* plan, QueryBlock block, bool keeps_order,
                   const std::vector<std::string>& not_pushed_because) {
  if (keeps_order && block.has_unknown_order) throw NotPushable{"an order that comes from PostgreSQL"};
  if (!keeps_order) block.order.clear();
  std::vector<std::string>& reasons = query.plan.not_pushed_because = not_pushed_because;
  for (const std::string& reason : block.local_conds_reasons) AddReason(reasons, "Filter", reason);
  if (!block.order.empty()) query.WrapInSubquery(block);
  std::string order_by;
  try {
    order_by = OrderBy(block.order);
    block.order.clear();
  } catch (const NotPushable& order) {
    if (IsA(plan, Sort) || IsA(plan, IncrementalSort)) throw;
    AddReason(reasons, "Sort", order.reason);
  }

  CustomScan* node = NewNodeInPlaceOf(plan, query_pushdown_methods);
  Plan& own = node->scan.plan;
  node->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN | CUSTOMPATH_SUPPORT_MARK_RESTORE | CUSTOMPATH_SUPPORT_PROJECTION;
  Outputs outputs(query, node, block);
  for (TargetEntry* entry : Each<TargetEntry>(plan->targetlist)) {
    const Column& column = block.columns.at(entry->resno);
    TargetEntry* copy = Pg(flatCopyTargetEntry, entry);
    if (!IsNullConstant(entry->expr))
      copy->expr = column.value ? outputs.Of(*column.value, entry->expr) : outputs.Of(column.residual);
    own.targetlist = Pg(lappend, own.targetlist, copy);
    if (!column.value) AddReason(reasons, "Output", column.reason);
  }
  for (Expr* condition : Each<Expr>(block.local_conds)) own.qual = Pg(lappend, own.qual, outputs.Of(condition));

  Plan* top = block.order.empty() ? &own : SortAbove(&own, block.order, outputs);
  // PostgreSQL's own plan lacks the columns that were added for a sort, so it could not take over later.
  const bool can_fall_back = list_length(own.targetlist) == list_length(plan->targetlist);
  FillCustomScan(node, query, outputs.sql, block.FromWhere() + order_by, can_fall_back ? plan : nullptr);
  if ((query.collects_values || SortsByRanks(query.plan.sql)) &&
      (!can_fall_back || !std::ranges::all_of(query.streams, MayRunTwice)))
    throw NotPushable{"values that cannot spill, where PostgreSQL could not take over"};
  // At run time, a fallback pushes down only the scans. If DuckDB's failure shows now, the largest parts below this
  // node can still be pushed down.
  if ((query.has_subqueries || !can_fall_back) && !EngineCanPlan(query.plan, query.parameters))
    throw NotPushable{"the engine cannot plan it"};
  return top;
}

}  // namespace firn
