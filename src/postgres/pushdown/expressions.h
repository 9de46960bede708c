#pragma once

#include "postgres/pushdown/allow_list.h"
#include "postgres/pushdown/engine_query.h"

namespace firn {

// Turns the expressions of one plan node into SQL with exactly PostgreSQL's results and errors, or throws NotPushable.
// No value is ever written into the SQL: the parts without columns become parameters.
class Expressions {
 public:
  // `rows` says what the Vars of each varno refer to. The blocks must outlive this.
  Expressions(EngineQuery& query, std::map<int, const Block*> rows) : query_(query), rows_(std::move(rows)) {}

  Operand Translate(Expr* expression);

  // Whether it has one value for the whole request, and may be computed before any row asks for it.
  bool IsParameter(Expr* expression) const;

  // The node's aggregates and window functions, once they are columns of a subquery.
  void Provide(Node* call, Operand value) { provided_.emplace_back(call, std::move(value)); }

  // Adds conditions to a block. One that does not translate is left to PostgreSQL. Returns what files can be pruned by.
  iceberg::Predicate Filter(List* conditions, Block& block);

  // The needed entries of a target list. Those that do not translate get residuals.
  std::map<int, Column> Project(List* targets, const std::set<int>& needed, Block& block);

  // conditions.cpp: SQL for two values that an operator compares.
  std::pair<std::string, std::string> Keys(const Operand& a, const Operand& b, Oid operator_id, Oid collation);

  // aggregates.cpp: `over` is empty, or a window's OVER clause.
  Operand Aggregate(Aggref* call);
  Operand Window(WindowFunc* call, const std::string& over);

  // subplans.cpp: where a scan of a CTE uses an aggregate of the same CTE, binds that to a subquery of the engine's.
  // As a parameter, it would have the CTE computed twice.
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
  Operand Guarded(Expr* expression);
  const Operand* FindProvided(const Node* node) const;
  Expr* Residual(Expr* expression, Block& block);
  Expr* Shown(Expr* expression) const;

  Operand OfParameter(Expr* expression);
  Operand OfRelabel(RelabelType* relabel);
  Operand OfCase(CaseExpr* choice);
  Operand OfCoalesce(CoalesceExpr* choice);
  Operand OfExtreme(MinMaxExpr* choice);
  Operand OfSubscript(SubscriptingRef* reference);

  // conditions.cpp
  Operand OfBoolean(BoolExpr* expression);
  Operand OfNullTest(NullTest* test);
  Operand OfBooleanTest(BooleanTest* test);
  Operand OfComparison(const Call& call, std::string symbol);
  Operand OfDistinct(OpExpr* test, bool is_nullif);
  Operand OfAny(ScalarArrayOpExpr* test);
  Operand OfAnyColumn(ScalarArrayOpExpr* test, const Operand& value);
  std::pair<std::string, std::string> Keys(const Operand& a, const Operand& b, const std::string& symbol,
                                           Oid collation);

  // calls.cpp
  Operand OfCall(const Call& call);
  Operand OfTextCast(CoerceViaIO* cast);
  Operand Fill(const Call& call, const Allowed& allowed, const std::vector<Operand>& arguments);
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
  Operand OfQuantified(SubPlan* subplan, Block& rows);

  EngineQuery& query_;
  std::map<int, const Block*> rows_;
  std::vector<std::pair<Node*, Operand>> provided_;
  std::optional<Operand> case_subject_;
};

// The elements of a constant array, as constants.
std::vector<Expr*> ElementsOf(const Const* array);

// Throws NotPushable unless the engine's lists of these elements compare as PostgreSQL's arrays do.
void RequirePlainElements(const Codec& element, Oid collation);

// Throws NotPushable if the expression has a constant that is too late for the engine.
void RequireEngineTimes(const void* expression);

}  // namespace firn
