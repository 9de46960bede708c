#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "postgres/planner/engine_plan.h"
#include "postgres/table/layout.h"

namespace firn {

// An expression in the engine's SQL.
struct Operand {
  std::string sql;
  Storage storage = Storage::kBool;
  iceberg::Type type{iceberg::Kind::kBoolean};
  AttrNumber column = InvalidAttrNumber;  // Set when the value is just that column's.
  bool can_fail = false;
  iceberg::Predicate pruning{iceberg::Predicate::Op::kUnknown};
};

// The engine's columns for one aggregate.
struct AggregateParts {
  std::vector<std::string> sql;
  OutputSpec output;
  std::optional<Operand> value;  // Set when the engine has the final value, and so can filter and sort by it.
};

// Turns expressions over one Iceberg table into DuckDB SQL with exactly PostgreSQL's results, from an allow-list.
// Each method returns nothing for what has no exact translation. docs/queries.md has the list.
//
// No value is ever written into the SQL: parts without columns become parameters. DuckDB reorders conditions, so
// an expression that can raise an error is refused wherever PostgreSQL might have skipped it.
class Translator {
 public:
  Translator(PlannerInfo* root, RelOptInfo* rel);

  // These leave no trace when they refuse.
  std::optional<Operand> Condition(Expr* expression);
  std::optional<Operand> GroupKey(Expr* expression);
  std::optional<std::string> SortKey(Expr* expression, const SortGroupClause& clause);
  std::optional<AggregateParts> Aggregate(Aggref* aggregate);
  std::optional<std::string> RowCount(Node* expression, ParameterSpec::Use use);
  std::optional<std::string> Column(AttrNumber attnum);

  // Fills in the plan's columns and parameters, and returns the parameters' expressions.
  List* Finish(EnginePlan& plan) const;

 private:
  std::optional<Operand> Translate(Expr* expression);
  std::optional<Operand> Infallible(Expr* expression);
  std::optional<Operand> OfVar(Var* var);
  std::optional<Operand> OfFixedValue(Expr* expression);
  std::optional<Operand> OfRelabel(RelabelType* relabel);
  std::optional<Operand> OfCast(FuncExpr* cast);
  std::optional<Operand> OfChoice(Expr* expression);

  // conditions.cpp
  std::optional<Operand> OfBoolean(BoolExpr* expression);
  std::optional<Operand> OfNullTest(NullTest* test);
  std::optional<Operand> OfBooleanTest(BooleanTest* test);
  std::optional<Operand> OfComparison(OpExpr* comparison, std::string name);
  std::optional<Operand> OfInList(ScalarArrayOpExpr* list);
  std::optional<Operand> OfLike(OpExpr* like, bool negated);

  // arithmetic.cpp
  std::optional<Operand> OfArithmetic(OpExpr* operation, char symbol);

  // aggregates.cpp
  std::optional<AggregateParts> OfAggregate(Aggref* aggregate);

  int AddParameter(Expr* expression, const ParameterSpec& spec);
  static std::string ParameterSql(int index) { return std::format("{{{}}}", index); }
  Codec CodecOf(const Expr* expression) const;

  template <class Work>
  auto Attempt(const Work& work) {
    const size_t parameter_count = parameters_.size();
    const std::set<AttrNumber> attnums = attnums_;
    auto result = work();
    if (!result) {
      parameters_.resize(parameter_count);
      attnums_ = attnums;
    }
    return result;
  }

  LayoutPointer layout_;
  Index range_table_index_;
  std::set<AttrNumber> attnums_;
  std::vector<std::pair<Expr*, ParameterSpec>> parameters_;
  std::optional<int32> version_parameter_;
  int depth_ = 0;
};

// Whether an expression has one value for a whole scan.
bool IsFixed(const void* expression);

// The name of a built-in operator, and "" for any other.
std::string BuiltInOperatorName(Oid operator_id);

// Whether equal values are exactly those that the engine takes for equal, and likewise their order.
bool HasEngineEquality(Oid type, int32 typmod, const Operand& operand, Oid collation);
bool HasEngineOrder(Oid type, const Operand& operand, Oid collation);

std::string EngineTypeName(const iceberg::Type& type);
std::string CastTo(const std::string& sql, const iceberg::Type& type);

}  // namespace firn
