// Expressions: what the engine lacks, and so asks the backend for, once for each distinct argument. See protocol::Call.

#include <format>

#include "common/text.h"
#include "postgres/pushdown/expressions.h"
#include "postgres/pushdown/plan_tree.h"

extern "C" {
#include "optimizer/plancat.h"
}

namespace firn {
namespace {

// Whether PostgreSQL computes all operands of such a node, whatever their values.
bool ComputesAllOperands(const Expr* expression) {
  static const std::set<NodeTag> tags = {
      T_FuncExpr,       T_OpExpr,    T_DistinctExpr, T_NullIfExpr, T_ScalarArrayOpExpr, T_RelabelType, T_CoerceViaIO,
      T_CoerceToDomain, T_ArrayExpr, T_RowExpr,      T_MinMaxExpr, T_FieldSelect,       T_NullTest,    T_BooleanTest};
  return tags.contains(nodeTag(expression));
}

// Not so the WHEN of a CASE, or a clause of one of SQL's functions for JSON. False when in doubt.
bool HasValueOfItsOwn(const Node* node) {
  static const std::set<NodeTag> tags = {
      T_Var,      T_Const,    T_Param,        T_Aggref,          T_GroupingFunc,    T_WindowFunc,   T_SubPlan,
      T_BoolExpr, T_CaseExpr, T_CoalesceExpr, T_SubscriptingRef, T_ArrayCoerceExpr, T_CurrentOfExpr};
  return tags.contains(nodeTag(node)) || ComputesAllOperands(reinterpret_cast<const Expr*>(node));
}

// Whether it uses a value that only a node above it provides, as the `x` of `CASE x WHEN`.
bool DependsOnContext(const Expr* expression) {
  bool depends = false;
  MutateExpression(const_cast<Expr*>(expression), [&](Node* node) -> Node* {
    depends |= IsA(node, CaseTestExpr);
    const auto* choice = FIRN_AS(CaseExpr, node);
    const auto* coercion = FIRN_AS(ArrayCoerceExpr, node);
    const Expr* provided = choice != nullptr ? choice->arg : nullptr;
    if (coercion != nullptr) provided = coercion->arg;
    if (provided == nullptr) return nullptr;
    depends |= DependsOnContext(provided);
    return node;
  });
  return depends;
}

// The engine's lists have one dimension and start at 1, as the arrays of these functions do.
bool ReturnsPlainList(const Expr* expression) {
  const auto* call = FIRN_AS(FuncExpr, expression);
  const std::string_view name =
      call != nullptr && call->funcid < FirstGenbkiObjectId ? Pg(get_func_name, call->funcid) : "";
  return name == "string_to_array" || name == "regexp_split_to_array" || name == "regexp_match";
}

void RequireCallable(Expr* expression, const std::string& reason) {
  if (Pg(contain_volatile_functions, AsNode(expression)))
    throw NotPushable{reason.starts_with("function ") ? "volatile " + reason : reason};
  if (Pg(expression_returns_set, AsNode(expression)) || DependsOnContext(expression)) throw NotPushable{reason};
  RequireEngineTimes(expression);
  const Oid type = Pg(exprType, AsNode(expression));
  const bool crosses = (CrossesUnchanged(type) || ReturnsPlainList(expression)) && type != TSQUERYOID;
  // In another encoding, a function may make text that has no form in UTF-8.
  if (!crosses || (GetDatabaseEncoding() != PG_UTF8 && !Pg(get_typbyval, type)))
    throw NotPushable{reason + ", whose " + TypeNameOf(type) + " the engine cannot hold"};
}

}  // namespace

bool CrossesUnchanged(Oid type) {
  type = Pg(getBaseType, type);
  return Pg(get_typtype, type) == TYPTYPE_ENUM ||
         (type < FirstGenbkiObjectId && Pg(get_typtype, type) == TYPTYPE_BASE && type != ACLITEMOID &&
          type != PG_NODE_TREEOID && !OidIsValid(Pg(get_element_type, type)));
}

bool IsCostly(const Expr* expression) {
  constexpr double kLeastCostlyOperators = 50;  // A function that is not in C counts as 100, unless it says otherwise.
  return AnyNode(expression, [](Node* node) {
    Oid function = IsA(node, FuncExpr) ? reinterpret_cast<FuncExpr*>(node)->funcid : InvalidOid;
    if (const auto* operation = FIRN_AS(OpExpr, node)) function = operation->opfuncid;
    QualCost cost{};
    if (OidIsValid(function)) add_function_cost(nullptr, function, node, &cost);
    return cost.per_tuple > kLeastCostlyOperators * cpu_operator_cost;
  });
}

// A copy of `part` for the backend. Each largest operand that the engine can give becomes one of `arguments`.
Expr* Expressions::OverArguments(Expr* part, bool is_conditional, std::vector<Operand>& arguments) {
  if (IsA(part, SubPlan) || IsA(part, Aggref) || IsA(part, GroupingFunc) || IsA(part, WindowFunc) || IsA(part, Var) ||
      IsA(part, CurrentOfExpr)) {
    throw NotPushable{};
  }
  // An operand is tried by itself before its parts are, which for a deep one could take exponential time.
  constexpr int kMostParts = 5000;
  if (++parts_for_backend_ > kMostParts) throw NotPushable{"it has too many parts"};
  const NestingLevel level(query_.depth);
  is_conditional |= !ComputesAllOperands(part);
  return MutateExpression(part, [&](Node* node) -> Node* {
    auto* operand = reinterpret_cast<Expr*>(node);
    if (operand == part || IsA(node, List)) return nullptr;
    if (!HasValueOfItsOwn(node)) return AsNode(OverArguments(operand, is_conditional, arguments));
    if (IsConstantInRequest(operand)) return node;
    std::optional<Operand> value;
    const auto before = SavedIfHasSubplans(operand);
    try {
      // A relabelled value is the same bytes, so the backend need not be asked for it.
      if (!IsA(node, RelabelType) && !DependsOnContext(operand))
        value = is_conditional ? TranslateConditional(operand) : Translate(operand);
    } catch (const NotPushable& refusal) {
      if (IsA(node, Var) || refusal.reason == kNestedTooDeeply) throw;
    }
    // The engine computes every argument, so one that PostgreSQL might skip must not be able to fail.
    const bool may_fail_unasked = value && value->can_fail && is_conditional && !IsA(node, Var);
    // Calling a quick function again costs less than a second lookup for each row.
    const bool is_better_within = lacked_.contains(operand) && ComputesAllOperands(part) && !IsCostly(part);
    if (!value || may_fail_unasked || is_better_within) {
      if (before) query_ = *before;
      return AsNode(OverArguments(operand, is_conditional, arguments));
    }
    arguments.push_back(std::move(*value));
    return AsNode(Pg([&] {
      return makeVar(OUTER_VAR, static_cast<AttrNumber>(arguments.size()), exprType(node), exprTypmod(node),
                     exprCollation(node), 0);
    }));
  });
}

Operand Expressions::OfBackendCall(Expr* expression, const std::string& reason) {
  if (reason == kNestedTooDeeply) throw NotPushable{reason};
  RequireCallable(expression, reason);
  std::vector<Operand> arguments;
  Expr* computed = nullptr;
  try {
    computed = OverArguments(expression, /*is_conditional=*/false, arguments);
  } catch (const NotPushable& refusal) {
    throw NotPushable{refusal.reason.empty() ? reason : refusal.reason};
  }
  // A value that the engine binds, and that was no argument, would be unset in the backend.
  if (AnyNode(computed, [&](Node* node) { return IsSetInEngine(node); })) throw NotPushable{reason};

  CallSpec spec{.result_type = Pg(exprType, AsNode(expression)), .reason = reason};
  std::string list;
  for (const Operand& argument : arguments) {
    spec.arguments.push_back(argument.AsColumn(static_cast<int32>(spec.arguments.size())));
    list += ", " + argument.sql;
  }
  Operand result = Operand::Of("", spec.result_type);
  result.is_as_printed = true;
  ++query_.fallible_calls;
  const int index = query_.AddCall(computed, std::move(spec));
  return result.With(std::format("{}({}{})", protocol::kCallFunction, index, list), /*other_can_fail=*/true);
}

Operand Expressions::WithBackendUnless(const std::string& test, const Operand& value, Expr* expression,
                                       const std::string& reason) {
  const Operand otherwise = OfBackendCall(expression, reason);
  return otherwise.With(std::format("(CASE WHEN {} THEN {} ELSE {} END)", test, value.sql, otherwise.sql),
                        /*other_can_fail=*/true);
}

}  // namespace firn
