#pragma once

#include <set>
#include "postgres/pushdown/allow_list.h"
#include "postgres/pushdown/engine_query.h"

namespace firn {

// Writes the SQL of a call, with one aggregate's DISTINCT, FILTER and OVER.
struct AggregateCall {
  std::string operator()(std::string_view function, const std::string& arguments) const;

  bool is_distinct = false;
  std::string filter;
  std::string over;
  std::string order_by;
};

// What the rest of its plan node tells about an aggregate.
struct AggregateUse {
  std::vector<OrderKey> input_order;  // A collection with no order of its own keeps this one.
  bool splits_sums = false;       // sum(x + 1) is computed from sum(x), which pays if there are several of its kind.
  bool shows_first_only = false;  // Only element 1 of an array_agg is used.
};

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

  // aggregates.cpp
  Operand Aggregate(Aggref* call, const AggregateUse& use);
  // `over` is the OVER clause.
  Operand Window(WindowFunc* call, const std::string& over);

  // set_functions.cpp: the list of what a set-returning function returns, and the form of one element.
  std::pair<Operand, Operand> ListOfRows(Expr* expression);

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
    Expr* whole = nullptr;

    Expr* Argument(int index) const { return static_cast<Expr*>(list_nth(arguments, index)); }
    // Throws NotPushable unless it is a constant that is not NULL.
    Datum Constant(int index) const;
    NotPushable Refusal() const;
  };

  // Whether it is a Param that PostgreSQL's executor has no value for.
  bool IsSetInEngine(const Node* node) const;
  bool IsConstantInRequest(Expr* expression) const;

  Operand Dispatch(Expr* expression);
  std::optional<EngineQuery> SavedIfHasSubplans(const Expr* expression) const;
  // Dispatch, with NotPushable for a type that has no codec.
  Operand InEngine(Expr* expression);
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
  void AddTimeBounds(Operand& comparison, const Operand& subject, const std::string& symbol, Expr* value);
  iceberg::Predicate PruningByAnyTime(const Operand& subject, Expr* values);
  iceberg::Predicate PruningByPrefix(const Operand& text, Expr* start, bool is_pattern);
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
  Operand OfTypmod(const Call& call);
  Operand OfContainment(const Call& call, const Allowed& allowed);
  Operand OfJsonPath(const Call& call, const Allowed& allowed);
  Operand OfConcat(const Call& call);
  std::vector<Operand> Arguments(const Call& call);
  Operand OfRegex(const Call& call, const Allowed& allowed);
  Operand OfConstant(std::string_view bytes, Oid type);

  // time_calls.cpp
  Operand OfTimeField(const Call& call, const Allowed& allowed);
  Operand OfExtract(const Call& call, protocol::TimeField field, const Operand& subject, const std::string& count);
  Operand OfTimeCast(const Call& call, const Allowed& allowed);
  Operand OfTimeFormat(const Call& call, const Allowed& allowed);
  std::string SessionZone();
  Operand NamedZone(const Call& call, int index);

  // backend_calls.cpp: has the backend compute the expression for the engine. `reason` says what the engine lacks.
  Operand OfBackendCall(Expr* expression, const std::string& reason);
  Expr* OverArguments(Expr* part, bool is_conditional, std::vector<Operand>& arguments);
  // `value` where `test` holds, and elsewhere the backend's value of `expression`.
  Operand WithBackendUnless(const std::string& test, const Operand& value, Expr* expression, const std::string& reason);

  // aggregates.cpp
  Operand Filtered(Expr* argument, const AggregateCall& spell);
  Operand OfAggregate(const Call& call, const AggregateCall& spell);
  std::optional<Operand> OfShiftedSum(const Call& call, const AggregateCall& spell);

  // ordered_aggregates.cpp
  Operand OfCollection(const Call& call, const AggregateCall& spell, const std::vector<OrderKey>& order);
  Operand OfFirstElement(const Call& call, const AggregateCall& spell, const std::vector<OrderKey>& order);
  Operand OfOrderedSet(const Call& call, Expr* fractions, const AggregateCall& spell, const OrderKey& order);

  // subplans.cpp
  Operand OfSubplan(SubPlan* subplan);
  Operand OfAnyOrAll(SubPlan* subplan, QueryBlock& rows);

  EngineQuery& query_;
  std::map<int, const QueryBlock*> rows_;
  std::vector<std::pair<Node*, Operand>> provided_;
  // What a CaseTestExpr stands for: the x of the enclosing `CASE x WHEN`.
  std::optional<Operand> case_subject_;
  bool calls_backend_ = true;                  // For what the engine lacks.
  std::map<const Expr*, std::string> lacked_;  // With the reasons, so that they are not tried again.
  int parts_for_backend_ = 0;
};

// The `x + n` of sum(x + n) or sum(x - n), if they are integers and n is a constant. Otherwise null.
const OpExpr* AsShiftedSum(Oid aggregate, List* arguments);

// Whether it is string_agg or array_agg, whose result shows the order of its rows.
bool IsCollection(Oid aggregate);

// None unless the value is a scan's column of dates or timestamps, or is derived from one.
std::optional<DerivedTime> DerivationOf(const Operand& value);

// Whether any value of the type can go to the engine and come back unchanged.
bool CrossesUnchanged(Oid type);

// Whether it has a function that takes much longer than to look up a known result, such as one in PL/pgSQL.
bool IsCostly(const Expr* expression);

// The elements of a constant array, as constants.
std::vector<Expr*> ElementsOf(const Const* array);

// Throws NotPushable unless the engine's lists of these elements compare as PostgreSQL's arrays do.
void RequirePlainElements(const Codec& element, Oid collation);

// Throws NotPushable if the expression has a timestamp constant for which IsBeyondEngine holds.
void RequireEngineTimes(const void* expression);

}  // namespace firn
