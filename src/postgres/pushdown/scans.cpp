// Nodes: scans of Iceberg tables and of CTEs.

#include "common/text.h"
#include "postgres/pushdown/nodes.h"
#include "postgres/table/row_codec.h"

namespace firn {

namespace {

Operand WithScale(const Operand& decimal, const std::string& scale) {
  Operand numeric = Operand::Of(std::format("pg_round({}, {})", ToNumeric(decimal).sql, scale), NUMERICOID);
  numeric.explain_expr = decimal.explain_expr;
  return numeric;
}

}  // namespace

QueryBlock OpenScan(EngineQuery& query, CustomScan* scan, const Needed& attnums) {
  const Index index = scan->scan.scanrelid;
  const SharedLayout layout = LayoutOf(rt_fetch(index, query.statement->rtable)->relid);
  const auto number = static_cast<int32>(query.plan.scans.size());
  const std::string alias = query.NewAlias();
  QueryBlock block{.from = std::format("{}('{}') {}", protocol::kScanFunction, number, alias),
                   .engine_rows = std::max(scan->scan.plan.plan_rows, 1.0)};

  ScanSpec spec{layout->relid, index};
  const EnginePlan untranslated = FromPrivate(scan->custom_private);
  spec.files_only = untranslated.rows.files_only;
  query.plan.table_rows = untranslated.table_rows;
  // Only a scan for firn.as_of has an expression: that of the version to read.
  if (scan->custom_exprs != NIL) {
    auto* version = static_cast<Expr*>(linitial(scan->custom_exprs));
    if (AnyNode(version, [&](Node* node) {
          const auto* parameter = FIRN_AS(Param, node);
          return parameter != nullptr && parameter->paramkind == PARAM_EXEC &&
                 query.bindings.contains(parameter->paramid);
        })) {
      throw NotPushable{"a version of a table that differs from row to row"};
    }
    int parameter_index = 0;
    query.Parameter(version, {{iceberg::Kind::kString}}, &parameter_index);
    spec.version_parameter = parameter_index;
  }
  for (const int attnum : attnums) {
    const auto column = layout->Find(static_cast<AttrNumber>(attnum));
    if (!column) continue;
    const Codec& codec = layout->codecs[*column];
    Operand& value = block.columns[attnum].value.emplace(
        Operand::Of(alias + "." + SqlIdentifier(EngineName(*layout, *column)), codec));
    spec.attnums.push_back(codec.number);
    value.column = codec.number;
    value.is_stored = !layout->external;
    if (layout->external && codec.type.IsNested()) value.origin = {number, codec.number};
    value.explain_expr = &Pg(makeVar, static_cast<int>(index), codec.number, codec.declared_type, -1,
                             Pg(get_typcollation, codec.declared_type), Index{0})
                              ->xpr;
    if (const auto scale = layout->Find(ScaleFieldOf(attnum))) {
      if (!attnums.contains(ScaleFieldOf(attnum))) spec.attnums.push_back(ScaleFieldOf(attnum));
      value = WithScale(value, alias + "." + SqlIdentifier(EngineName(*layout, *scale)));
    }
    if (codec.storage != Storage::kBool) continue;
    // A boolean column may be a condition by itself, which prunes files as `column = true` does.
    int truth = 0;
    query.Parameter(reinterpret_cast<Expr*>(Pg(makeBoolConst, true, false)), {codec.type}, &truth);
    value.pruning = {iceberg::Predicate::Op::kIn, codec.number, {int64_t{truth}}};
  }
  query.plan.scans.push_back(std::move(spec));
  return block;
}

QueryBlock TranslateScan(EngineQuery& query, CustomScan* scan, const Needed& needed) {
  Plan* plan = &scan->scan.plan;
  const EnginePlan untranslated = FromPrivate(scan->custom_private);
  const double loops = IsCorrelated(query, plan) ? query.outer_rows : 1;
  if (untranslated.lookup && loops <= untranslated.lookup->most_loops) throw NotPushable{"a lookup finds its rows"};
  if (!untranslated.rows.files_only &&
      LayoutOf(rt_fetch(scan->scan.scanrelid, query.statement->rtable)->relid)->is_tiered())
    throw NotPushable{"heap rows that Iceberg may not hold"};
  const auto varno = static_cast<int>(scan->scan.scanrelid);
  const size_t number = query.plan.scans.size();
  const QueryBlock table = OpenScan(query, scan, NeedsOf(plan, needed)[varno]);
  Expressions expressions(query, {{varno, &table}});
  QueryBlock block = table;
  iceberg::Predicate pruning = expressions.Filter(plan->qual, block);
  query.plan.scans[number].pruning = std::move(pruning);
  block.columns = expressions.Project(plan->targetlist, needed, block);
  // WHERE CURRENT OF looks for the table's scan node, so a cursor's scan must not become a Query Pushdown.
  block.only_passes_rows = untranslated.rows.is_cursor;
  return block;
}

// A CTE must give the same rows to all its scans, and another scan of it may run in PostgreSQL or in another request.
// So the engine computes the CTE itself only if it is repeatable and has no streamed input. Otherwise PostgreSQL runs
// the CteScan, and streams its rows.
QueryBlock TranslateCte(EngineQuery& query, CteScan* scan, const Needed& needed) {
  Plan* plan = &scan->scan.plan;
  const auto as_stream = [&] {
    QueryBlock block = StreamFromPostgres(query, plan, needed);
    block.engine_rows = block.streamed_rows;
    // The CteScan stays in the plan, and so keeps its own InitPlans.
    std::erase_if(query.init_plans, [&](SubPlan* one) { return list_member_ptr(plan->initPlan, one); });
    return block;
  };
  if (!query.ctes.contains(scan->ctePlanId)) {
    const EngineQuery before = query;
    try {
      Plan* body = SubplanOf(query.statement, scan->ctePlanId);
      query.is_unrepeatable = false;
      QueryBlock rows = TranslatePlan(query, body, AllColumns(body));
      rows.RequireFiltered();
      for (const int number : AllColumns(body)) rows.Value(number);  // Throws if the engine cannot compute it.
      if (query.is_unrepeatable || query.streams.size() > before.streams.size()) throw NotPushable{};
      query.is_unrepeatable = before.is_unrepeatable;
      query.WrapInSubquery(rows);
      // `rows.from` is now "(SELECT ...) alias". The alias becomes the CTE's name.
      const size_t space = rows.from.rfind(' ');
      query.definitions.push_back(rows.from.substr(space + 1) + " AS MATERIALIZED " + rows.from.substr(0, space));
      rows.from.erase(0, space + 1);
      query.ctes[scan->ctePlanId] = std::move(rows);
    } catch (const NotPushable&) {
      query = before;
      return as_stream();
    }
  }
  QueryBlock rows = query.ctes[scan->ctePlanId];
  const std::string alias = query.NewAlias();
  const auto rename = [&](Operand& value) { value.sql.replace(0, rows.from.size(), alias); };
  for (auto& [number, column] : rows.columns) rename(column.value.value());
  for (OrderKey& key : rows.order) rename(key.value);
  rows.residual_inputs.clear();
  rows.from += " " + alias;
  Expressions expressions(query, {{static_cast<int>(scan->scan.scanrelid), &rows}});
  const AtExit unbind([&query, outer = query.bindings]() mutable { query.bindings = std::move(outer); });
  expressions.BindAggregatesOfCte(scan);
  return ApplyQualAndTargets(expressions, plan, needed, rows);
}

}  // namespace firn
