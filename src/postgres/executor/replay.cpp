#include "postgres/executor/replay.h"

#include <algorithm>

#include <array>
#include "postgres/pushdown/plan_tree.h"

namespace firn {
namespace {

constexpr double kFetchedRowsPerRequest = 5000;
constexpr double kMostRowsReplayedWhole = 10'000;  // To replay more would take longer than a request.
constexpr double kFewestRunsBeforeReplay = 8;

double MostIndexedRows() { return static_cast<double>(get_hash_memory_limit()) / (2 * sizeof(uint32)); }

bool IsOuterValue(Node* node) { return IsA(node, Param) && reinterpret_cast<Param*>(node)->paramkind == PARAM_EXEC; }

struct KeyComparison {
  const OpExpr* equality;
  int column_side;  // Which of its arguments is the column.
};

std::optional<KeyComparison> FindKeyComparison(List* conditions) {
  for (const Expr* condition : Each<Expr>(conditions)) {
    const auto* equality = FIRN_AS(OpExpr, condition);
    if (equality == nullptr || list_length(equality->args) != 2 || !Pg(func_strict, equality->opfuncid)) continue;
    for (const int side : {0, 1}) {
      auto* column = static_cast<Node*>(list_nth(equality->args, side));
      auto* other = static_cast<Expr*>(list_nth(equality->args, 1 - side));
      const bool is_column =
          IsA(IsA(column, RelabelType) ? AsNode(reinterpret_cast<RelabelType*>(column)->arg) : column, Var);
      const bool is_outer = AnyNode(other, IsOuterValue) && !IsVolatileOrHasSubPlan(other) &&
                            !AnyNode(other, [](Node* node) { return IsA(node, Var); });
      if (is_column && is_outer && Pg(op_hashjoinable, equality->opno, Pg(exprType, column))) return {{equality, side}};
    }
  }
  return std::nullopt;
}

}  // namespace

bool HasOuterValues(const CustomScan* node) { return AnyNode(node->custom_exprs, IsOuterValue); }

std::optional<double> RunsBeforeReplay(const CustomScan* node, const EnginePlan& plan) {
  // The executor may come back for a numbered row, which only the scan that returned it has.
  if (plan.scans.size() != 1 || !plan.inputs.empty() || plan.lookup || plan.rows.numbered ||
      plan.scans[0].version_parameter || !HasOuterValues(node)) {
    return std::nullopt;
  }
  Plan* scan = OriginalOf(node);
  while (scan != nullptr && AsUntranslatedScan(scan) == nullptr)
    scan = ChildrenOf(scan).size() == 1 ? *ChildrenOf(scan)[0] : nullptr;
  if (scan == nullptr) return std::nullopt;
  // Half of the room is left for an estimate that is too low.
  if (plan.table_rows > (FindKeyComparison(scan->qual) ? MostIndexedRows() / 2 : kMostRowsReplayedWhole))
    return std::nullopt;
  return std::max(kFewestRunsBeforeReplay, plan.table_rows / kFetchedRowsPerRequest);
}

std::optional<ReplayIndex> ReplayIndex::For(CustomScanState* node) {
  const std::optional<KeyComparison> comparison = FindKeyComparison(node->ss.ps.plan->qual);
  if (!comparison) return std::nullopt;
  std::array<Oid, 2> hashes{};
  if (!Pg(get_op_hash_functions, comparison->equality->opno, hashes.data(), hashes.data() + 1)) return std::nullopt;
  const InContext scope(node->ss.ps.state->es_query_cxt);
  ReplayIndex index;
  index.context_ = Pg(CreateExprContext, node->ss.ps.state);
  index.collation_ = comparison->equality->inputcollid;
  for (const int place : {0, 1}) {
    Side& side = place == comparison->column_side ? index.column_ : index.outer_;
    side.value = Pg(ExecInitExpr, static_cast<Expr*>(list_nth(comparison->equality->args, place)), &node->ss.ps);
    Pg(fmgr_info, hashes.at(place), &side.hash);
  }
  return index;
}

std::optional<uint32> ReplayIndex::Side::Hash(ExprContext* context, Oid collation) {
  ResetExprContext(context);
  const InContext scope(context->ecxt_per_tuple_memory);
  bool is_null = false;
  const Datum key = Pg(ExecEvalExpr, value, context, &is_null);
  return is_null ? std::nullopt : std::optional(DatumGetUInt32(Pg(FunctionCall1Coll, &hash, collation, key)));
}

bool ReplayIndex::Add(TupleTableSlot* row, int64_t position) {
  context_->ecxt_scantuple = row;
  if (const auto hash = column_.Hash(context_, collation_)) entries_.emplace_back(*hash, position);
  return static_cast<double>(position) < std::min<double>(MostIndexedRows(), PG_UINT32_MAX);
}

void ReplayIndex::FindOuterValue() {
  if (!std::exchange(is_sorted_, true)) std::ranges::sort(entries_);
  next_ = end_ = 0;
  const std::optional<uint32> hash = entries_.empty() ? std::nullopt : outer_.Hash(context_, collation_);
  if (!hash) return;
  const auto matches = std::ranges::equal_range(entries_, *hash, {}, &Entry::first);
  next_ = matches.begin() - entries_.begin();
  end_ = matches.end() - entries_.begin();
}

std::optional<int64_t> ReplayIndex::NextPosition() {
  return next_ < end_ ? std::optional<int64_t>(entries_[next_++].second) : std::nullopt;
}

}  // namespace firn
