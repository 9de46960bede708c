#include "postgres/pushdown/plan_nodes.h"

#include <tuple>

#include "common/text.h"
#include "postgres/pushdown/engine_faults.h"
#include "postgres/pushdown/scan_methods.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

void Complete(CustomScan* node, EngineQuery& query, const std::vector<std::string>& columns, const std::string& rest,
              Plan* original) {
  const std::string with = query.definitions.empty() ? "" : "WITH " + Join(query.definitions, ", ") + " ";
  query.plan.sql = with + "SELECT " + (columns.empty() ? "TRUE" : Join(columns, ", ")) + rest;
  CheckLength(query.plan.sql);
  node->custom_exprs = query.parameters;
  // A copy, since the parts of it that become streams are yet to be translated.
  node->custom_private = ToPrivate(query.plan, static_cast<Plan*>(Pg(copyObjectImpl, original)));
  for (Plan* stream : query.streams) node->custom_plans = Pg(lappend, node->custom_plans, stream);
  for (SubPlan* init_plan : query.init_plans)
    node->scan.plan.initPlan = Pg(list_append_unique_ptr, node->scan.plan.initPlan, init_plan);
  for (const ScanSpec& scan : query.plan.scans)
    node->custom_relids = Pg(bms_add_member, node->custom_relids, static_cast<int>(scan.range_table_index));
}

// Spares `ctid = '(0,1)'` from bringing every row over. PostgreSQL still checks the condition.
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

void RefuseTransactionColumns(const std::set<int>& used) {
  for (const int attnum : {MinTransactionIdAttributeNumber, MinCommandIdAttributeNumber,
                           MaxTransactionIdAttributeNumber, MaxCommandIdAttributeNumber}) {
    if (!used.contains(attnum)) continue;
    throw Error(sqlstate::kFeatureNotSupported, "rows of Iceberg tables have no xmin, xmax, cmin or cmax", {},
                "Iceberg keeps no transaction ids; leave the column out.");
  }
}

// The columns of a pushdown node's scan slot.
class Outputs {
 public:
  Outputs(EngineQuery& query, CustomScan* node, const Block& block) : query_(query), node_(node), block_(block) {}

  // `like` has the type that PostgreSQL expects.
  Expr* Of(const Operand& value, const void* like) {
    const Node* expected = AsNode(like);
    const Oid type = Pg(exprType, expected);
    const auto [entry, is_new] = places_.try_emplace({value.sql, type}, sql.size());
    if (is_new) {
      const auto index = static_cast<int32>(sql.size());
      const bool is_time = value.storage >= Storage::kDate && value.storage <= Storage::kTimestamp;
      const bool is_storable = value.storage != Storage::kNumeric && !value.origin &&
                               (value.is_stored || (!is_time && value.storage < Storage::kNumeric));
      const int32 typmod =
          value.storage == Storage::kDecimal ? NumericTypmod(value.type.precision, value.type.scale) : value.typmod;
      query_.plan.outputs.push_back(
          {index, index, value.base_type, typmod, value.origin, value.storage == Storage::kNumeric, is_storable});
      sql.push_back(value.sql);
      const bool is_shown = value.shown != nullptr && Pg(exprType, AsNode(value.shown)) == type;
      Expr* shown = is_shown ? value.shown : &Pg(makeNullConst, type, -1, Oid{InvalidOid})->xpr;
      node_->custom_scan_tlist =
          Pg(lappend, node_->custom_scan_tlist,
             Pg(makeTargetEntry, shown, static_cast<AttrNumber>(index + 1), static_cast<char*>(nullptr), false));
    }
    return &Pg(makeVar, INDEX_VAR, static_cast<AttrNumber>(entry->second + 1), type, Pg(exprTypmod, expected),
               Pg(exprCollation, expected), Index{0})
                ->xpr;
  }

  Expr* Of(Expr* residual) {
    return Rewritten(residual, [&](Node* node) {
      return IsA(node, Var) ? AsNode(Of(block_.leaves.at(reinterpret_cast<Var*>(node)->varattno), node)) : nullptr;
    });
  }

  std::vector<std::string> sql;

 private:
  EngineQuery& query_;
  CustomScan* node_;
  const Block& block_;
  std::map<std::pair<std::string, Oid>, size_t> places_;
};

// INSERT insists on one for a dropped or generated column.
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
    std::tie(sort->sortOperators[i], sort->collations[i], sort->nullsFirst[i]) =
        std::tie(key.sort_operator, key.collation, key.nulls_first);
  }
  Plan* sorted = Above(&sort->plan, child, list_length(child->targetlist));
  if (list_length(child->targetlist) == visible) return sorted;
  return Above(&Pg([] { return makeNode(Result); })->plan, sorted, visible);
}

Plan* TableScan(EngineQuery& query, CustomScan* raw, const std::string& not_pushed_because, bool pushes_conditions) {
  auto* node = Pg([] { return makeNode(CustomScan); });
  *node = *raw;
  node->methods = &table_scan_methods;
  node->custom_relids = Pg(bms_copy, raw->custom_relids);
  const auto varno = static_cast<int>(raw->scan.scanrelid);
  const SharedLayout layout = LayoutOf(rt_fetch(varno, query.statement->rtable)->relid);
  Needed stored;
  for (const Codec& codec : layout->codecs) stored.insert(codec.number);

  // Row numbers must ascend, which a join for a subquery would upset.
  query.allows_subqueries = false;
  const Block table = OpenScan(query, raw, stored);
  Block block = table;
  block.keeps_vars = true;
  if (pushes_conditions) {
    iceberg::Predicate pruning = Expressions(query, {{varno, &table}}).Filter(raw->scan.plan.qual, block);
    query.plan.scans[0].pruning = std::move(pruning);
  } else {
    block.local = raw->scan.plan.qual;
    query.plan.scans[0].pruning = {iceberg::Predicate::Op::kUnknown};
  }
  Plan* original = block.where.empty() ? nullptr : &raw->scan.plan;
  node->scan.plan.qual = block.local;
  for (Expr* condition : Each<Expr>(block.local)) {
    if (const auto test = RowNumberTest(condition)) block.where.push_back(*test);
  }

  Needs needs = NeedsOf(&node->scan.plan, AllColumns(&node->scan.plan));
  const std::set<int>& used = needs[varno];
  RefuseTransactionColumns(used);
  RowUse& rows = query.plan.rows = FromPrivate(raw->custom_private).rows;
  if (layout->external) rows = {};  // It has no TIDs.
  rows.numbered =
      !layout->external && (used.contains(SelfItemPointerAttributeNumber) || rows.full_rows || rows.is_cursor);

  std::vector<std::string> columns;
  for (const int attnum : stored) {
    const bool is_used = used.contains(attnum) || used.contains(InvalidAttrNumber);
    if (is_used)
      query.plan.outputs.push_back({.column = static_cast<int32>(columns.size()),
                                    .slot_index = attnum - 1,
                                    .origin = Origin{0, static_cast<AttrNumber>(attnum)}});
    if (is_used || rows.full_rows) columns.push_back(table.Value(attnum).sql);
  }
  if (rows.numbered) {
    query.plan.outputs.push_back({.column = static_cast<int32>(columns.size())});
    columns.emplace_back(protocol::kRowNumberSql);
  }
  if (rows.full_rows && layout->has_lineage()) columns.emplace_back(protocol::kRowLineageSql);
  query.plan.not_pushed_because = block.local != NIL ? "Filter: " + block.local_reason : not_pushed_because;
  Complete(node, query, columns, block.FromWhere(), original);
  return &node->scan.plan;
}

}  // namespace

Plan* MakeTableScan(EngineQuery query, CustomScan* raw, const std::string& not_pushed_because) {
  return TableScan(query, raw, not_pushed_because, /*pushes_conditions=*/true);
}

Plan* MakeUnfilteredTableScan(EngineQuery query, CustomScan* raw) {
  return TableScan(query, raw, "", /*pushes_conditions=*/false);
}

Plan* MakePushdown(EngineQuery& query, Plan* plan, Block block, bool keeps_order,
                   const std::string& not_pushed_because) {
  if (keeps_order && block.has_unknown_order) throw NotPushable{"an order that comes from PostgreSQL"};
  if (!keeps_order) block.order.clear();
  query.plan.not_pushed_because = block.local != NIL ? "Filter: " + block.local_reason : not_pushed_because;
  if (!block.order.empty()) query.Wrap(block);
  std::string order_by;
  try {
    order_by = OrderBy(block.order);
    block.order.clear();
  } catch (const NotPushable& order) {
    if (IsA(plan, Sort) || IsA(plan, IncrementalSort)) throw;
    query.plan.not_pushed_because = "Sort: " + order.reason;
  }

  auto* node = Pg([] { return makeNode(CustomScan); });
  Plan& own = node->scan.plan = *plan;
  own.type = T_CustomScan;
  own.lefttree = own.righttree = nullptr;
  own.targetlist = own.qual = own.initPlan = NIL;
  own.parallel_aware = own.parallel_safe = own.async_capable = false;
  node->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN | CUSTOMPATH_SUPPORT_MARK_RESTORE | CUSTOMPATH_SUPPORT_PROJECTION;
  node->methods = &query_pushdown_methods;
  Outputs outputs(query, node, block);
  for (TargetEntry* entry : Each<TargetEntry>(plan->targetlist)) {
    const Column& column = block.columns.at(entry->resno);
    TargetEntry* copy = Pg(flatCopyTargetEntry, entry);
    if (!IsNullConstant(entry->expr))
      copy->expr = column.value ? outputs.Of(*column.value, entry->expr) : outputs.Of(column.residual);
    own.targetlist = Pg(lappend, own.targetlist, copy);
    if (!column.value && query.plan.not_pushed_because.empty())
      query.plan.not_pushed_because = "Output: " + column.reason;
  }
  for (Expr* condition : Each<Expr>(block.local)) own.qual = Pg(lappend, own.qual, outputs.Of(condition));

  Plan* top = block.order.empty() ? &own : SortAbove(&own, block.order, outputs);
  // PostgreSQL's own plan lacks the columns that were added for a sort, so it could not take over later.
  const bool can_fall_back = list_length(own.targetlist) == list_length(plan->targetlist);
  Complete(node, query, outputs.sql, block.FromWhere() + order_by, can_fall_back ? plan : nullptr);
  // Asked now, the engine can still run the parts below a subquery that it cannot plan.
  if ((query.has_subqueries || !can_fall_back) && !EngineCanPlan(query.plan))
    throw NotPushable{"the engine cannot plan it"};
  return top;
}

}  // namespace firn
