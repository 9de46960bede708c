#pragma once

// The state of a translation: a QueryBlock for each plan node, and one EngineQuery that all of them share.

#include <map>
#include <set>

#include "postgres/pushdown/operand.h"
#include "postgres/table/layout.h"

namespace firn {

// A column of a plan node's rows. If the engine cannot compute it, PostgreSQL may still do so from values that it can.
struct Column {
  std::optional<Operand> value;
  // Without a value: the expression that PostgreSQL evaluates, over QueryBlock::residual_inputs, and why it has to.
  Expr* residual = nullptr;
  std::string reason;
};

struct OrderKey {
  // Throws NotPushable if the engine's order would differ.
  std::string Sql() const;
  std::string Direction() const;
  bool IsDescending() const;

  Operand value;
  Oid sort_operator = InvalidOid;
  Oid collation = InvalidOid;
  bool nulls_first = false;
};

// The rows of a plan node, as the parts of a SELECT. Joins and filters add to these parts, so that DuckDB can reorder
// them.
struct QueryBlock {
  // Throws NotPushable for a column that the engine cannot compute.
  const Operand& Value(int number) const;
  // Throws NotPushable if there are `local_conds`, that is, if PostgreSQL has yet to filter the rows.
  void RequireFiltered() const;

  // DuckDB reorders conditions, so one that can fail might see rows that PostgreSQL would have filtered out first. Such
  // a condition is therefore added through IfWherePasses.
  void AddCondition(const Operand& condition);
  // `sql` in a CASE, so that it is evaluated only for rows that pass the conditions added so far.
  std::string IfWherePasses(const std::string& sql) const;
  std::string FromWhere() const;

  std::string from;
  std::vector<std::string> where;
  std::map<int, Column> columns;  // The needed ones, by resno or attribute number. Negative numbers are temporary.

  // What the engine must return for PostgreSQL to evaluate residuals and `local_conds`, by the varattno of their Vars.
  std::map<int, Operand> residual_inputs;
  List* local_conds = NIL;                       // The conditions that are not pushed down, as in postgres_fdw.
  std::vector<std::string> local_conds_reasons;  // Why each of them is not.
  bool keeps_vars = false;  // For an Iceberg Scan: `local_conds` refer to the table's row, not to `residual_inputs`.

  // The order in which PostgreSQL's node would return the rows. It becomes an ORDER BY only if a node above needs it.
  std::vector<OrderKey> order;
  // The rows may have an order that `order` cannot express, such as that of an index scan on a heap table.
  bool has_unknown_order = false;

  double engine_rows = 0;    // Estimated rows from Iceberg tables.
  double streamed_rows = 0;  // Estimated rows that PostgreSQL sends to the engine.
  // The engine would only pass rows on, as for an Append, so the block is not worth a Query Pushdown of its own.
  bool only_passes_rows = false;
};

// Everything that goes into one request to the engine. To undo a translation that failed, callers copy it beforehand
// and assign the copy back.
struct EngineQuery {
  // Returns the SQL that stands for the value. Equal values share a parameter.
  std::string Parameter(Expr* expression, const ParameterSpec& spec, int* index = nullptr);

  // Returns its index. Equal calls share one, and so their known results.
  int AddCall(Expr* expression, CallSpec spec);

  // Parameters are evaluated when the node starts, even one in a CASE branch that PostgreSQL would never reach. Returns
  // whether that is safe for `value`, an expression with no columns: it can neither fail nor have effects.
  bool IsSafeToEvaluateEarly(const Expr* value) const;

  // Makes a block a subquery. `clauses` follow its WHERE.
  void WrapInSubquery(QueryBlock& block, const std::string& clauses = {});
  std::string NewAlias() { return std::format("t{}", ++last_number); }

  PlannedStmt* statement = nullptr;
  bool has_order_by = false;              // Anywhere in the statement.
  std::set<int> unsafe_init_plan_params;  // See UnsafeInitPlanParams.

  bool has_security_barrier = false;    // A view with that option is part of the statement.
  std::set<const Expr*> final_targets;  // Expressions whose values only go into the result. See FinalTargets.

  EnginePlan plan;
  List* parameters = NIL;                // The expression of each of `plan.parameters`.
  List* calls = NIL;                     // That of each of `plan.calls`, over the columns of an OUTER_VAR.
  std::vector<Plan*> streams;            // The child plan for each of `plan.inputs`.
  std::vector<SubPlan*> init_plans;      // Of the nodes that the engine takes over.
  std::vector<std::string> definitions;  // The items of the WITH clause.
  std::map<int, QueryBlock> ctes;        // By plan id. `from` is the name of the definition.
  // By paramid: the PARAM_EXEC Params that get their values inside the engine, such as the outer columns of a
  // correlated subquery or of a parameterized nested loop.
  std::map<int, Operand> bindings;
  double outer_rows = 1;         // An estimate of how often those get new values.
  int last_number = 0;           // Of the aliases and residual inputs so far.
  int conditional_depth = 0;     // Above 0 inside what PostgreSQL might not evaluate, such as a CASE branch.
  int depth = 0;                 // Of the plan nodes and expressions that are being translated.
  int fallible_calls = 0;        // How many of the calls translated so far can fail.
  bool is_unrepeatable = false;  // It may give other rows when it runs again, as a LIMIT may.
  bool collects_values = false;  // It has aggregates whose values cannot spill.
  bool allows_subqueries = true;
  bool has_subqueries = false;  // DuckDB cannot plan every correlated one.
};

inline constexpr char kNestedTooDeeply[] = "it is nested too deeply";

// Increments `level` while it lives. Throws NotPushable long before the SQL would exceed DuckDB's max_expression_depth
// or overflow the stacks of its threads.
class NestingLevel {
 public:
  explicit NestingLevel(int& level) : level_(level) {
    if (level == kMaxDepth) throw NotPushable{kNestedTooDeeply};
    ++level;
  }
  NestingLevel(const NestingLevel&) = delete;
  NestingLevel& operator=(const NestingLevel&) = delete;
  ~NestingLevel() { --level_; }

 private:
  static constexpr int kMaxDepth = 100;
  int& level_;
};

// Some translations repeat their operands, so nesting can make the SQL grow exponentially. Throws NotPushable if it is
// too long.
void CheckSqlLength(const std::string& sql);

}  // namespace firn
