// Nodes: joins, whichever method PostgreSQL chose.

#include "common/text.h"
#include "postgres/pushdown/nodes.h"

namespace firn {
namespace {

// Sending a heap row to the engine costs about as much as fetching an Iceberg row from it. So a join is pushed down
// only if it streams at most this many rows for each Iceberg row, plus kFewRows.
constexpr double kStreamedPerEngineRow = 2;
constexpr double kFewRows = 10'000;

// A side that the engine cannot compute whole is streamed in, like a heap table. Only one side may be: `failure` keeps
// the reason for the first.
QueryBlock TranslateSide(EngineQuery& query, Plan* plan, const Needed& needed, std::optional<NotPushable>& failure) {
  const EngineQuery before = query;
  try {
    QueryBlock side = TranslateInput(query, plan, needed);
    side.RequireFiltered();
    for (const int number : needed) side.Value(number);  // Throws if the engine cannot compute it.
    side.residual_inputs.clear();
    return side;
  } catch (const NotPushable& refusal) {
    if (failure || !ReadsIceberg(query.statement, plan)) throw;
    failure = refusal;
    query = before;
    return StreamFromPostgres(query, plan, needed);
  }
}

class JoinTranslation {
 public:
  JoinTranslation(EngineQuery& query, Plan* plan)
      : query_(query), plan_(plan), join_(*reinterpret_cast<::Join*>(plan)) {}

  QueryBlock Run(const Needed& needed) && {
    TranslateSides(needed);
    const JoinType type = join_.jointype;
    // DuckDB fails to resolve the columns of some correlated outer, semi and anti joins with a subquery in their ON.
    if (type != JOIN_INNER && !is_lateral_ && IsCorrelated(query_, plan_) &&
        AnyNode(join_.joinqual, [](Node* node) { return IsA(node, SubPlan); })) {
      throw NotPushable{"a subquery in the condition of a join that is itself in a subquery"};
    }
    const bool is_mirrored = type == JOIN_RIGHT || type == JOIN_RIGHT_SEMI || type == JOIN_RIGHT_ANTI;
    QueryBlock& left = is_mirrored ? inner_ : outer_;
    QueryBlock& right = is_mirrored ? outer_ : inner_;
    if (type == JOIN_FULL) query_.WrapInSubquery(left);
    if (type != JOIN_INNER || is_lateral_) query_.WrapInSubquery(right);

    Expressions expressions(query_, {{OUTER_VAR, &outer_}, {INNER_VAR, &inner_}});
    QueryBlock block{.where = left.where,
                     .engine_rows = left.engine_rows + right.engine_rows,
                     .streamed_rows = left.streamed_rows + right.streamed_rows};
    block.where.insert(block.where.end(), right.where.begin(), right.where.end());
    const auto own_conditions = std::ssize(block.where);
    for (OpExpr* clause : Each<OpExpr>(KeyClauses(plan_))) block.where.push_back(KeyCondition(expressions, clause));
    expressions.Filter(join_.joinqual, block);
    if (type != JOIN_INNER || block.where.size() == static_cast<size_t>(own_conditions)) block.RequireFiltered();

    if (type == JOIN_INNER) {
      block.from = std::format("({} CROSS JOIN {}{})", left.from, is_lateral_ ? "LATERAL " : "", right.from);
    } else {
      const std::vector<std::string> on(block.where.begin() + own_conditions, block.where.end());
      block.where.resize(own_conditions);
      const std::string matches = on.empty() ? "TRUE" : Join(on, " AND ");
      if (is_lateral_ && (type == JOIN_SEMI || type == JOIN_ANTI)) {  // DuckDB has no lateral SEMI or ANTI join.
        block.from = left.from;
        block.where.push_back(
            std::format("{}EXISTS (SELECT 1 FROM {} WHERE {})", type == JOIN_ANTI ? "NOT " : "", right.from, matches));
      } else if (is_lateral_) {  // DuckDB allows no subquery in the ON of a lateral LEFT JOIN.
        const std::string alias = right.from.substr(right.from.rfind(' ') + 1);
        block.from = std::format("({} LEFT JOIN LATERAL (SELECT * FROM {} WHERE {}) {} ON TRUE)", left.from, right.from,
                                 matches, alias);
      } else {
        block.from = std::format("({} {} JOIN {} ON {})", left.from, JoinKeyword(), right.from, matches);
      }
    }
    if (type == JOIN_SEMI || type == JOIN_RIGHT_SEMI) right.columns.clear();
    if (type == JOIN_ANTI || type == JOIN_RIGHT_ANTI) {
      for (auto& [number, column] : right.columns) column.value = column.value.value().Null();
    }
    // Nested loops and merge joins keep the order of their outer side, except in right and full joins.
    if (!IsA(plan_, HashJoin) && !is_mirrored && type != JOIN_FULL) {
      block.order = outer_.order;
      block.has_unknown_order = outer_.has_unknown_order;
    }
    return ApplyQualAndTargets(expressions, plan_, needed, std::move(block));
  }

 private:
  void TranslateSides(const Needed& needed) {
    Needs needs = NeedsOf(plan_, needed);
    AddNeeds(KeyClauses(plan_), needs);
    AddNeeds(join_.joinqual, needs);
    List* lookups = IsA(plan_, NestLoop) ? reinterpret_cast<NestLoop*>(plan_)->nestParams : NIL;
    for (const NestLoopParam* lookup : Each<NestLoopParam>(lookups)) AddNeeds(lookup->paramval, needs);
    is_lateral_ = lookups != NIL;
    query_.has_subqueries |= is_lateral_;

    std::optional<NotPushable> failure;
    outer_ = TranslateSide(query_, plan_->lefttree, needs[OUTER_VAR], failure);
    if (is_lateral_) query_.WrapInSubquery(outer_);
    if (is_lateral_ && query_.bindings.empty()) query_.outer_rows = plan_->lefttree->plan_rows;
    for (const NestLoopParam* lookup : Each<NestLoopParam>(lookups))
      query_.bindings[lookup->paramno] = outer_.Value(lookup->paramval->varattno);
    inner_ = TranslateSide(query_, plan_->righttree, needs[INNER_VAR], failure);
    for (const NestLoopParam* lookup : Each<NestLoopParam>(lookups)) query_.bindings.erase(lookup->paramno);

    const double engine_rows = outer_.engine_rows + inner_.engine_rows;
    const auto streamed = [](const QueryBlock& side) { return side.engine_rows > 0 ? 0 : side.streamed_rows; };
    if (engine_rows > 0 && streamed(outer_) + streamed(inner_) <= engine_rows * kStreamedPerEngineRow + kFewRows)
      return;
    throw failure.value_or(NotPushable{"most of its rows are in heap tables"});
  }

  // One hash or merge clause. PostgreSQL evaluates each side's expression only for the rows that pass that side's
  // conditions, so one that can fail is wrapped in a CASE on them.
  std::string KeyCondition(Expressions& expressions, OpExpr* clause) const {
    const auto key = [&](int index, const QueryBlock& side) {
      const Operand value = expressions.Translate(static_cast<Expr*>(list_nth(clause->args, index)));
      return value.can_fail ? value.With(side.IfWherePasses(value.sql)) : value;
    };
    const Operand outer_key = key(0, outer_);
    const auto [a, b] = expressions.KeysToCompare(outer_key, key(1, inner_), clause->opno, clause->inputcollid);
    return std::format("({} = {})", a, b);
  }

  const char* JoinKeyword() const {
    const JoinType type = join_.jointype;
    if (type == JOIN_FULL) return "FULL";
    if (type == JOIN_LEFT || type == JOIN_RIGHT) return "LEFT";
    if (type == JOIN_SEMI || type == JOIN_RIGHT_SEMI) return "SEMI";
    return "ANTI";
  }

  EngineQuery& query_;
  Plan* plan_;
  const ::Join& join_;
  QueryBlock outer_;
  QueryBlock inner_;
  bool is_lateral_ = false;
};

}  // namespace

List* KeyClauses(Plan* plan) {
  if (const auto* hash = FIRN_AS(HashJoin, plan)) return hash->hashclauses;
  return IsA(plan, MergeJoin) ? reinterpret_cast<MergeJoin*>(plan)->mergeclauses : NIL;
}

QueryBlock TranslateJoin(EngineQuery& query, Plan* plan, const Needed& needed) {
  if (auto expanded = TranslateJoinWithFunction(query, plan, needed)) return std::move(*expanded);
  QueryBlock block = JoinTranslation(query, plan).Run(needed);
  // The join may be what hides a view's rows. DuckDB would move a condition from above into one of its sides, where an
  // error or a function could show those rows, but moves none that can fail into a subquery.
  if (query.has_security_barrier && reinterpret_cast<::Join*>(plan)->jointype != JOIN_INNER)
    query.WrapInSubquery(block);
  return block;
}

}  // namespace firn
