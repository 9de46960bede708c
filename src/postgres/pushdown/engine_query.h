#pragma once

#include <map>
#include <set>

#include "postgres/pushdown/operand.h"
#include "postgres/table/layout.h"

namespace firn {

// A column of a plan node's rows. If the engine cannot compute it, PostgreSQL may still do so from values that it can.
struct Column {
  std::optional<Operand> value;
  Expr* residual = nullptr;  // Its Vars are the block's leaves.
  std::string reason;
};

struct OrderKey {
  // Throws NotPushable if the engine's order would differ.
  std::string Sql() const;

  Operand value;
  Oid sort_operator = InvalidOid;
  Oid collation = InvalidOid;
  bool nulls_first = false;
};

// The rows of a plan node, as the parts of a SELECT. Joins and filters add to these parts, so that DuckDB can reorder
// them.
struct Block {
  // Throws NotPushable for a column that the engine cannot compute.
  const Operand& Value(int number) const;
  // Throws NotPushable if PostgreSQL has yet to filter the rows.
  void RequireFiltered() const;

  // A condition that can fail is tried only on rows that pass all those before it.
  void AddCondition(const Operand& condition);
  std::string Guarded(const std::string& sql) const;
  std::string FromWhere() const;

  std::string from;
  std::vector<std::string> where;
  std::map<int, Column> columns;  // Those that are needed.
  std::map<int, Operand> leaves;
  List* local = NIL;  // Conditions over the leaves.
  std::string local_reason;
  bool keeps_vars = false;  // They stay over the table's row instead.

  // The order that PostgreSQL's node would give. It costs nothing until something above depends on it.
  std::vector<OrderKey> order;
  bool has_unknown_order = false;

  double engine_rows = 0;  // Estimates of what it reads.
  double streamed_rows = 0;
  bool only_gathers = false;  // It passes on rows that PostgreSQL could as well collect itself.
};

// All that one engine request is made of, while a plan is translated.
struct EngineQuery {
  // Returns the SQL that stands for the value. Equal values share a parameter.
  std::string Parameter(Expr* expression, const ParameterSpec& spec, int* index = nullptr);

  // Whether a value with no columns may be computed even if PostgreSQL would never come to it.
  bool IsHarmless(const Expr* value) const;

  // Makes a block a subquery. `clauses` follow its WHERE.
  void Wrap(Block& block, const std::string& clauses = {});
  std::string NewAlias() { return std::format("t{}", ++names); }

  PlannedStmt* statement = nullptr;
  bool has_order_by = false;  // Anywhere in the statement.
  std::set<int> risky_parameters;

  EnginePlan plan;
  List* parameters = NIL;
  std::vector<Plan*> streams;
  std::vector<SubPlan*> init_plans;  // Of the nodes that the engine takes over.
  std::vector<std::string> definitions;
  std::map<int, Block> ctes;        // By plan id. `from` is the name of the definition.
  std::map<int, Operand> bindings;  // Executor parameters that the engine's own rows set.
  int names = 0;
  int guards = 0;  // Above 0 inside what PostgreSQL might not evaluate.
  int depth = 0;
  int fallible = 0;          // How many functions so far can fail.
  bool is_unstable = false;  // It may give other rows when it runs again.
  bool allows_subqueries = true;
  bool has_subqueries = false;  // DuckDB cannot plan every correlated one.
};

// Counts one level while it lives. Throws NotPushable well before DuckDB's own limit, and its threads' stacks.
class Deeper {
 public:
  explicit Deeper(int& level) : level_(level) {
    if (level == kMaxDepth) throw NotPushable{"it is nested too deeply"};
    ++level;
  }
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  ~Deeper() { --level_; }

 private:
  static constexpr int kMaxDepth = 100;
  int& level_;
};

// Throws NotPushable for SQL that repeated parts have blown up.
void CheckLength(const std::string& sql);

}  // namespace firn
