#include "postgres/planner/whole_query.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/planner/filters.h"
#include "postgres/planner/scan_path.h"

namespace firn {
namespace {

// Each step returns false if the engine cannot take it.
class QueryBuilder {
 public:
  QueryBuilder(PlannerInfo* root, const PushedSteps& steps)
      : root_(root), query_(*root->parse), steps_(steps), translator_(root, steps.table) {}

  std::optional<WholeQuery> Build(PathTarget* target) && {
    Filters filters = SplitFilters(translator_, steps_.table->baserestrictinfo);
    if (filters.local != NIL || !GroupBy() || !Having() || !Outputs(target->exprs) ||
        !Outputs(result_.local_conditions) || !OrderBy() || !Limit()) {
      return std::nullopt;
    }
    // An aggregate with no keys gives one row, even if nothing of it is used.
    if (columns_.empty()) columns_.emplace_back(steps_.groups ? "count(*)" : "TRUE");
    result_.plan.sql = "SELECT " + Join(columns_, ", ") + filters.from_where + clauses_;
    result_.plan.pruning = std::move(filters.pruning);
    result_.parameters = translator_.Finish(result_.plan);
    return std::move(result_);
  }

 private:
  Expr* ExpressionOf(SortGroupClause* clause) const {
    return reinterpret_cast<Expr*>(Pg(get_sortgroupclause_expr, clause, root_->processed_tlist));
  }

  bool IsOutput(const void* expression) const { return Pg(list_member, result_.outputs, expression); }

  void AddOutput(void* expression, OutputSpec output, const std::vector<std::string>& sql) {
    output.column = static_cast<int32>(columns_.size());
    output.slot_index = list_length(result_.outputs);
    result_.plan.outputs.push_back(output);
    result_.outputs = Pg(lappend, result_.outputs, expression);
    columns_.insert(columns_.end(), sql.begin(), sql.end());
  }

  bool GroupBy() {
    std::vector<std::string> positions;
    for (SortGroupClause* clause : Each<SortGroupClause>(steps_.groups     ? query_.groupClause
                                                         : steps_.distinct ? query_.distinctClause
                                                                           : NIL)) {
      Expr* expression = ExpressionOf(clause);
      if (IsOutput(expression)) continue;
      const auto key = translator_.GroupKey(expression);
      if (!key) return false;
      AddOutput(expression, SpecFor(expression, *key), {key->sql});
      positions.push_back(std::to_string(columns_.size()));
    }
    if (!positions.empty()) clauses_ += " GROUP BY " + Join(positions, ", ");
    return true;
  }

  static OutputSpec SpecFor(Expr* expression, const Operand& value) {
    if (const auto* var = FIRN_AS(Var, expression)) return {.attnum = var->varattno};
    const bool has_scale = value.storage == Storage::kDecimal;
    return {.type = Pg(exprType, AsNode(expression)),
            .typmod =
                has_scale ? NumericTypmod(value.type.precision, value.type.scale) : Pg(exprTypmod, AsNode(expression))};
  }

  bool Having() {
    if (!steps_.groups) return true;
    std::vector<std::string> pushed;
    for (Expr* clause : Each<Expr>(reinterpret_cast<List*>(query_.havingQual))) {
      if (const auto condition = translator_.Condition(clause)) {
        pushed.push_back(condition->sql);
      } else {
        result_.local_conditions = Pg(lappend, result_.local_conditions, clause);
      }
    }
    if (!pushed.empty()) clauses_ += " HAVING " + Join(pushed, " AND ");
    return true;
  }

  // Adds the columns or aggregates from which PostgreSQL can compute `expressions`.
  bool Outputs(List* expressions) {
    const Needs needs = FindNeeds(expressions);
    return std::ranges::all_of(Each<Node>(needs.nodes), [&](Node* node) { return IsOutput(node) || AddNeeded(node); });
  }

  struct Needs {
    List* known;
    List* nodes = NIL;
  };

  static bool CollectNeeds(Node* node, void* context) {
    auto* needs = static_cast<Needs*>(context);
    if (node == nullptr || list_member(needs->known, node)) return false;
    if (!IsA(node, Var) && !IsA(node, Aggref) && !IsA(node, GroupingFunc)) {
      return expression_tree_walker_impl(node, CollectNeeds, context);
    }
    needs->nodes = lappend(needs->nodes, node);
    return false;
  }

  Needs FindNeeds(List* expressions) const {
    Needs needs{result_.outputs};
    Pg(CollectNeeds, AsNode(expressions), static_cast<void*>(&needs));
    return needs;
  }

  bool AddNeeded(Node* node) {
    if (auto* aggregate = FIRN_AS(Aggref, node)) {
      const auto parts = translator_.Aggregate(aggregate);
      if (parts) AddOutput(node, parts->output, parts->sql);
      return parts.has_value();
    }
    const auto* var = FIRN_AS(Var, node);
    const auto column =
        var != nullptr && !steps_.groups && !steps_.distinct ? translator_.Column(var->varattno) : std::nullopt;
    if (column) AddOutput(node, {.attnum = var->varattno}, {*column});
    return column.has_value();
  }

  bool OrderBy() {
    if (!steps_.sorts) return true;
    std::vector<std::string> keys;
    for (SortGroupClause* clause : Each<SortGroupClause>(query_.sortClause)) {
      const auto key = translator_.SortKey(ExpressionOf(clause), *clause);
      if (!key) return false;
      keys.push_back(*key);
    }
    clauses_ += " ORDER BY " + Join(keys, ", ");
    return true;
  }

  bool Limit() {
    if (!steps_.limits) return true;
    const auto add = [&](const char* word, Node* count, ParameterSpec::Use use) {
      const auto sql = count == nullptr ? std::nullopt : translator_.RowCount(count, use);
      if (sql) clauses_ += word + *sql;
      return count == nullptr || sql.has_value();
    };
    return result_.local_conditions == NIL && add(" LIMIT ", query_.limitCount, ParameterSpec::Use::kLimit) &&
           add(" OFFSET ", query_.limitOffset, ParameterSpec::Use::kOffset);
  }

  PlannerInfo* root_;
  const Query& query_;
  const PushedSteps& steps_;
  Translator translator_;
  WholeQuery result_;
  std::vector<std::string> columns_;
  std::string clauses_;
};

}  // namespace

std::optional<WholeQuery> TranslateWholeQuery(PlannerInfo* root, const PushedSteps& steps, PathTarget* target) {
  return QueryBuilder(root, steps).Build(target);
}

}  // namespace firn
