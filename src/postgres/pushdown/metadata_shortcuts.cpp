#include "postgres/pushdown/metadata_shortcuts.h"

#include <format>

#include "postgres/pushdown/allow_list.h"
#include "postgres/pushdown/plan_tree.h"
#include "postgres/table/layout.h"

extern "C" {
#include "utils/fmgroids.h"
}

namespace firn {
namespace {

// The table's column that a column of the scan is. Null if it is computed, or is stored in several fields.
const Codec* StoredColumnOf(const EngineQuery& query, const Plan* scan, AttrNumber number, SharedLayout& layout) {
  const auto* var = FIRN_AS(Var, static_cast<TargetEntry*>(list_nth(scan->targetlist, number - 1))->expr);
  if (var == nullptr) return nullptr;
  layout = LayoutOf(rt_fetch(var->varno, query.statement->rtable)->relid);
  const std::optional<size_t> column = layout->Find(var->varattno);
  if (!column || layout->Find(ScaleFieldOf(var->varattno)) || layout->codecs[*column].type.IsNested()) return nullptr;
  return &layout->codecs[*column];
}

// Bounds of text are cut short, and those of floats leave NaN out.
bool HasIntegerBounds(const Codec& column) {
  using enum Storage;
  const auto storages = {kInt2, kInt4, kInt8, kDate, kTime, kTimestamp, kDecimal, kUnconstrainedNumeric};
  return std::ranges::count(storages, column.storage) > 0;
}

}  // namespace

std::optional<protocol::Summary> SummaryFor(const EngineQuery& query, const Aggref* call, const Plan* scan) {
  using enum protocol::Summary::Kind;
  if (call == nullptr || call->aggfilter != nullptr || call->aggdistinct != NIL ||
      call->aggfnoid >= FirstGenbkiObjectId)
    return std::nullopt;
  if (call->aggfnoid == F_COUNT_) return {{kRows}};
  const auto* var = call->args != NIL ? FIRN_AS(Var, static_cast<TargetEntry*>(linitial(call->args))->expr) : nullptr;
  SharedLayout layout;
  const Codec* column = var != nullptr ? StoredColumnOf(query, scan, var->varattno, layout) : nullptr;
  if (column == nullptr) return std::nullopt;
  if (call->aggfnoid == F_COUNT_ANY) return {{kValues, column->number}};
  const std::string_view name = Pg(get_func_name, call->aggfnoid);
  if ((name != "min" && name != "max") || !HasIntegerBounds(*column)) return std::nullopt;
  return {{name == "min" ? kMin : kMax, column->number}};
}

std::string WithUnreadFiles(const Operand& aggregate, protocol::Summary summary, size_t scan, size_t index) {
  using enum protocol::Summary::Kind;
  const std::string unread = CastTo("getvariable('" + protocol::SummaryVariable(scan, index) + "')", aggregate.type);
  if (summary.kind == kRows || summary.kind == kValues) return aggregate.sql + " + " + unread;
  return std::format("{}({}, {})", summary.kind == kMin ? "least" : "greatest", aggregate.sql, unread);
}

std::optional<protocol::FirstRows> OrderByBounds(const EngineQuery& query, Plan* plan) {
  const auto* sort = FIRN_AS(Sort, plan);
  if (sort == nullptr || AsUntranslatedScan(plan->lefttree) == nullptr) return std::nullopt;
  SharedLayout layout;
  const Codec* column = StoredColumnOf(query, plan->lefttree, sort->sortColIdx[0], layout);
  if (column == nullptr || !HasIntegerBounds(*column)) return std::nullopt;
  return {{column->number, ComparisonOf(sort->sortOperators[0]) != "<", sort->nullsFirst[0]}};
}

}  // namespace firn
