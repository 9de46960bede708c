#pragma once

#include "postgres/pushdown/allow_list.h"
#include "postgres/pushdown/engine_query.h"

namespace firn {

// Turns the expressions of one plan node into SQL with exactly PostgreSQL's results and errors, or throws NotPushable.
// No value is ever written into the SQL: the parts without columns become parameters.
class Expressions {
 public:
  // `rows` says what the Vars of each varno refer to. The blocks must outlive this.
  Expressions(EngineQuery& query, std::map<int, const QueryBlock*> rows) : query_(query), rows_(std::move(rows)) {}

  Operand Translate(Expr* expression);

  // Whether the expression has one value for the whole request, and PostgreSQL may evaluate it when the node starts.
  bool IsParameter(Expr* expression) const;

  // Makes `call`, an aggregate or window function that a subquery has computed, translate to `value`.
  void Provide(Node* call, Operand value) { provided_.emplace_back(call, std::move(value)); }

  // Adds conditions to a block: to its WHERE if they translate, or else to its `local_conds`. Returns the predicate by
  // which data files can be pruned.
  iceberg::Predicate Filter(List* conditions, QueryBlock& block);

  // The needed entries of a target list. Those that do not translate get residuals.
  std::map<int, Column> Project(List* targets, const std::set<int>& needed, QueryBlock& block);

  // conditions.cpp: like ComparisonKeys, for the two sides of an operator. It also handles dates and timestamps of
  // different types.
  std::pair<std::string, std::string> KeysToCompare(const Operand& a, const Operand& b, Oid operator_id, Oid collation);

  // aggregates.cpp: `over` is empty, or a window's OVER clause.
  Operand Aggregate(Aggref* call);
  Operand Window(WindowFunc* call, const std::string& over);

  // subplans.cpp: in `SELECT * FROM cte WHERE x = (SELECT max(x) FROM cte)` the subquery is an InitPlan. If PostgreSQL
  // evaluated it as a parameter, the CTE would be computed twice. This binds its Param to a subquery in the engine's
  // SQL instead, where that is safe.
  void BindAggregatesOfCte(const CteScan* scan);

 private:
  struct Call {
    Oid function;
    List* arguments;
    Oid result;
    Oid collation;

    Expr* Argument(int index) const { return static_cast<Expr*>(list_nth(arguments, index)); }
    // Throws NotPushable unless it is a constant that is not NULL.
    Datum Constant(int index) const;
    NotPushable Refusal() const;
  };

  Operand Dispatch(Expr* expression);
  // Translate, for an expression that PostgreSQL evaluates only for some rows.
  Operand TranslateConditional(Expr* expression);
  const Operand* FindProvided(const Node* node) const;
  // A copy of the expression for PostgreSQL to evaluate. The values that it needs become `block.residual_inputs`.
  Expr* Residual(Expr* expression, QueryBlock& block);
  Expr* ForExplain(Expr* expression) const;

  Operand OfParameter(Expr* expression);
  Operand OfRelabel(RelabelType* relabel);
  Operand OfCase(CaseExpr* choice);
  Operand OfCoalesce(CoalesceExpr* choice);
  Operand OfMinMax(MinMaxExpr* choice);
  Operand OfSubscript(SubscriptingRef* reference);

  // conditions.cpp
  Operand OfBoolean(BoolExpr* expression);
  Operand OfNullTest(NullTest* test);
  Operand OfBooleanTest(BooleanTest* test);
  Operand OfComparison(const Call& call, std::string symbol);
  iceberg::Predicate PruningByLocalTime(const Operand& column, const std::string& symbol, Expr* moment);
  Operand OfDistinct(OpExpr* test, bool is_nullif);
  Operand OfAny(ScalarArrayOpExpr* test);
  Operand OfAnyColumn(ScalarArrayOpExpr* test, const Operand& value);
  std::pair<std::string, std::string> KeysToCompare(const Operand& a, const Operand& b, const std::string& symbol,
                                                    Oid collation);

  // calls.cpp
  Operand OfCall(const Call& call);
  Operand OfTextCast(CoerceViaIO* cast);
  Operand FillTemplate(const Call& call, const Allowed& allowed, const std::vector<Operand>& arguments);
  Operand OfDecimals(const Call& call, const std::string& symbol);
  Operand OfLike(const Call& call, const Allowed& allowed);
  Operand OfTimeField(const Call& call, const Allowed& allowed);
  Operand OfTypmod(const Call& call);
  Operand OfContainment(const Call& call, const Allowed& allowed);
  Operand OfJsonPath(const Call& call, const Allowed& allowed);
  Operand OfConcat(const Call& call);
  std::vector<Operand> Arguments(const Call& call);
  std::string SessionZone();
  Operand NamedZone(const Call& call, int index);

  // aggregates.cpp
  Operand OfAggregate(const Call& call, Expr* filter, bool is_distinct, const std::string& over);

  // subplans.cpp
  Operand OfSubplan(SubPlan* subplan);
  Operand OfAnyOrAll(SubPlan* subplan, QueryBlock& rows);

  EngineQuery& query_;
  std::map<int, const QueryBlock*> rows_;
  std::vector<std::pair<Node*, Operand>> provided_;
  // What a CaseTestExpr stands for: the x of the enclosing `CASE x WHEN`.
  std::optional<Operand> case_subject_;
};

// The elements of a constant array, as constants.
std::vector<Expr*> ElementsOf(const Const* array);

// Throws NotPushable unless the engine's lists of these elements compare as PostgreSQL's arrays do.
void RequirePlainElements(const Codec& element, Oid collation);

// Throws NotPushable if the expression has a timestamp constant for which IsBeyondEngine holds.
void RequireEngineTimes(const void* expression);

}  // namespace firn
