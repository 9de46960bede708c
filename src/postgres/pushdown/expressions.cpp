#include "postgres/pushdown/expressions.h"

#include "common/text.h"
#include "postgres/pushdown/plan_tree.h"
#include "postgres/types/decimal.h"
#include "postgres/types/encode.h"

namespace firn {
namespace {

using iceberg::Kind;
using Use = ParameterSpec::Use;

// The narrowest decimal that holds a numeric constant and has its display scale.
std::optional<iceberg::Type> DecimalTypeOf(const Const* constant) {
  if (constant == nullptr || constant->consttype != NUMERICOID) return std::nullopt;
  const int scale = Pg(ScaleNumeric, constant->constvalue, iceberg::kMaxDecimalPrecision, 0).display_scale;
  for (int precision = std::max(scale, 1); precision <= iceberg::kMaxDecimalPrecision; ++precision) {
    if (Pg(ScaleNumeric, constant->constvalue, precision, scale).size == ScaledNumeric::Size::kFits)
      return iceberg::Type{Kind::kDecimal, precision, scale};
  }
  return std::nullopt;
}

bool HasFloats(const iceberg::Type& type) {
  return type.IsFloating() || std::ranges::any_of(type.fields, HasFloats, &iceberg::Field::type);
}

// DuckDB runs a correlated subquery once for each distinct outer value, and 0 and -0 count as one. So a float that the
// subquery computes from an outer float could get the wrong sign of zero.
void RequireNoOuterZero(const EngineQuery& query, const Expr* expression, const Operand& result) {
  const auto is_outer_float = [&](Node* node) {
    const auto* parameter = FIRN_AS(Param, node);
    return parameter != nullptr && parameter->paramkind == PARAM_EXEC && query.bindings.contains(parameter->paramid) &&
           HasFloats(query.bindings.at(parameter->paramid).type);
  };
  if (HasFloats(result.type) && AnyNode(expression, is_outer_float))
    throw NotPushable{"a float that a subquery computes from one of an outer query"};
}

Node* NullOfType(const void* expression) {
  const Node* node = AsNode(expression);
  return AsNode(Pg([&] { return makeNullConst(exprType(node), exprTypmod(node), exprCollation(node)); }));
}

}  // namespace

void RequireEngineTimes(const void* expression) {
  const auto is_beyond = [](Node* node) {
    const auto* constant = FIRN_AS(Const, node);
    const Oid type = constant != nullptr && !constant->constisnull ? getBaseType(constant->consttype) : InvalidOid;
    return (type == TIMESTAMPOID || type == TIMESTAMPTZOID) && IsBeyondEngine(DatumGetTimestamp(constant->constvalue));
  };
  if (AnyNode(expression, is_beyond)) throw NotPushable{"a timestamp after the year 294246"};
}

bool Expressions::IsSetInEngine(const Node* node) const {
  const auto* parameter = FIRN_AS(Param, node);
  return parameter != nullptr && parameter->paramkind != PARAM_EXTERN &&
         (parameter->paramkind != PARAM_EXEC || query_.bindings.contains(parameter->paramid));
}

bool Expressions::IsConstantInRequest(Expr* expression) const {
  const bool varies = AnyNode(expression, [&](Node* node) {
    return IsSetInEngine(node) || IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
           IsA(node, WindowFunc) || IsA(node, SubPlan) || IsA(node, CurrentOfExpr) || IsA(node, CaseTestExpr);
  });
  return !varies && !Pg(contain_volatile_functions, AsNode(expression)) &&
         !Pg(expression_returns_set, AsNode(expression));
}

bool Expressions::IsParameter(Expr* expression) const {
  return IsConstantInRequest(expression) && (query_.conditional_depth == 0 || query_.IsSafeToEvaluateEarly(expression));
}

Operand Expressions::OfParameter(Expr* expression) {
  const auto* constant = FIRN_AS(Const, expression);
  const Oid type = Pg(exprType, AsNode(expression));
  if (Pg(get_typtype, type) == TYPTYPE_PSEUDO) throw NotPushable{"a value of type " + TypeNameOf(type)};
  Operand value = Operand::Of("", Codec::ForEngine(type, Pg(exprTypmod, AsNode(expression)), CurrentMemoryContext));
  if (constant != nullptr && constant->constisnull) return value.Null();
  if (constant != nullptr) RequireEngineTimes(constant);
  if (const auto decimal = DecimalTypeOf(constant))
    value = Operand::Decimal("", decimal->precision, decimal->scale, false);
  if (value.storage == Storage::kInterval)
    return value.With("pg_interval(" + query_.Parameter(expression, {{Kind::kLong}, Use::kInterval}) + ")");
  if (value.type.IsNested()) throw NotPushable{"a value of type " + TypeNameOf(type)};
  return value.With(query_.Parameter(expression, {value.type}));
}

Operand Expressions::OfRelabel(RelabelType* relabel) {
  Operand value = Translate(relabel->arg);
  const Oid to = Pg(getBaseType, relabel->resulttype);
  if (to == value.base_type || IsPolymorphicType(to)) return value;
  if (value.base_type == CIDROID && to == INETOID) return Operand::Of(value.sql, INETOID, value.can_fail);
  const auto is_string = [](Oid type) { return type == TEXTOID || type == VARCHAROID || type == BPCHAROID; };
  if (!value.IsText() || !is_string(to)) throw NotPushable{"a cast to " + TypeNameOf(to)};
  value.base_type = to;
  value.typmod = -1;
  return value;
}

Operand Expressions::OfCase(CaseExpr* choice) {
  const AtExit restore([this, outer = case_subject_]() mutable { case_subject_ = std::move(outer); });
  if (choice->arg != nullptr) case_subject_ = Translate(choice->arg);
  std::vector<Operand> conditions;
  std::vector<Operand> results;
  for (CaseWhen* when : Each<CaseWhen>(choice->args)) {
    conditions.push_back(conditions.empty() ? Translate(when->expr) : TranslateConditional(when->expr));
    results.push_back(TranslateConditional(when->result));
  }
  results.push_back(TranslateConditional(choice->defresult));
  Operand result = Unify(results);
  for (size_t i = 0; i < conditions.size(); ++i) {
    result.sql += std::format(" WHEN {} THEN {}", conditions[i].sql, results[i].sql);
    result.can_fail |= conditions[i].can_fail;
  }
  return result.With(std::format("(CASE{} ELSE {} END)", result.sql, results.back().sql), result.can_fail);
}

Operand Expressions::OfCoalesce(CoalesceExpr* choice) {
  std::vector<Operand> values;
  for (Expr* argument : Each<Expr>(choice->args))
    values.push_back(values.empty() ? Translate(argument) : TranslateConditional(argument));
  Operand result = Unify(values);
  std::string list = values[0].sql;
  for (const Operand& value : values | std::views::drop(1)) {
    // DuckDB evaluates a common subexpression ahead, for all rows, unless it is in a CASE.
    list += ", " +
            (value.can_fail ? std::format("CASE WHEN coalesce({}) IS NULL THEN {} END", list, value.sql) : value.sql);
    CheckSqlLength(list);
  }
  return result.With("coalesce(" + list + ")", result.can_fail);
}

// GREATEST and LEAST. Of equal values that print differently, such as 1.0 and 1.00, PostgreSQL returns the first.
Operand Expressions::OfMinMax(MinMaxExpr* choice) {
  std::vector<Operand> values;
  for (Expr* argument : Each<Expr>(choice->args)) values.push_back(Translate(argument));
  const Operand form = Unify(values);
  Operand best = values[0];
  for (const Operand& next : values | std::views::drop(1)) {
    const auto [a, b] = ComparisonKeys(next, best, choice->inputcollid, /*is_ordered=*/true);
    best.sql = std::format("(CASE WHEN {0} {1} {2} OR {4} IS NULL THEN {3} ELSE {4} END)", a,
                           choice->op == IS_GREATEST ? ">" : "<", b, next.sql, best.sql);
    CheckSqlLength(best.sql);
  }
  return form.With(best.sql, form.can_fail);
}

Operand Expressions::OfSubscript(SubscriptingRef* reference) {
  const Operand array = Translate(reference->refexpr);
  if (array.storage != Storage::kArray || array.origin || reference->refassgnexpr != nullptr ||
      reference->reflowerindexpr != NIL || list_length(reference->refupperindexpr) != 1) {
    throw NotPushable{"a slice or subscript of " + TypeNameOf(array.base_type)};
  }
  const Operand index = TranslateConditional(static_cast<Expr*>(linitial(reference->refupperindexpr)));
  if (index.can_fail) throw NotPushable{"a subscript that can fail"};
  const Codec codec = Codec::For(array.base_type, array.typmod, CurrentMemoryContext);
  const Operand element = Operand::Of("", codec.members.at(0));
  return element.With(std::format("(CASE WHEN {1} > 0 THEN list_extract({0}, {1}) END)", array.sql, index.sql),
                      array.can_fail);
}

const Operand* Expressions::FindProvided(const Node* node) const {
  if (!IsA(node, Aggref) && !IsA(node, GroupingFunc) && !IsA(node, WindowFunc)) return nullptr;
  const auto found = std::ranges::find_if(provided_, [&](const auto& entry) { return Pg(equal, entry.first, node); });
  return found == provided_.end() ? nullptr : &found->second;
}

Operand Expressions::Dispatch(Expr* expression) {
  if (const Operand* provided = FindProvided(AsNode(expression))) return *provided;
  if (IsParameter(expression)) return OfParameter(expression);
  if (const auto* var = FIRN_AS(Var, expression); var != nullptr && rows_.contains(var->varno))
    return rows_[var->varno]->Value(var->varattno);
  if (const auto* bound = FIRN_AS(Param, expression); bound != nullptr && bound->paramkind == PARAM_EXEC) {
    if (!query_.bindings.contains(bound->paramid)) throw NotPushable{"a subquery that can fail, in a branch"};
    return query_.bindings.at(bound->paramid);
  }
  if (const auto* call = FIRN_AS(FuncExpr, expression))
    return OfCall({call->funcid, call->args, call->funcresulttype, call->inputcollid, expression});
  if (const auto* call = FIRN_AS(OpExpr, expression))
    return OfCall({call->opfuncid, call->args, call->opresulttype, call->inputcollid, expression});
  if (IsA(expression, CaseTestExpr) && case_subject_) return *case_subject_;
  switch (nodeTag(expression)) {
    case T_RelabelType:
      return OfRelabel(FIRN_AS(RelabelType, expression));
    case T_CoerceViaIO:
      return OfTextCast(FIRN_AS(CoerceViaIO, expression));
    case T_CaseExpr:
      return OfCase(FIRN_AS(CaseExpr, expression));
    case T_CoalesceExpr:
      return OfCoalesce(FIRN_AS(CoalesceExpr, expression));
    case T_MinMaxExpr:
      return OfMinMax(FIRN_AS(MinMaxExpr, expression));
    case T_SubscriptingRef:
      return OfSubscript(FIRN_AS(SubscriptingRef, expression));
    case T_BoolExpr:
      return OfBoolean(FIRN_AS(BoolExpr, expression));
    case T_NullTest:
      return OfNullTest(FIRN_AS(NullTest, expression));
    case T_BooleanTest:
      return OfBooleanTest(FIRN_AS(BooleanTest, expression));
    case T_DistinctExpr:
    case T_NullIfExpr:
      return OfDistinct(reinterpret_cast<OpExpr*>(expression), IsA(expression, NullIfExpr));
    case T_ScalarArrayOpExpr:
      return OfAny(FIRN_AS(ScalarArrayOpExpr, expression));
    case T_SubPlan:
      return OfSubplan(FIRN_AS(SubPlan, expression));
    default:
      throw NotPushable{"this kind of expression of type " + TypeNameOf(Pg(exprType, AsNode(expression)))};
  }
}

// A failed attempt may leave parameters behind, which does no harm. But a subquery may have added scans and inputs.
std::optional<EngineQuery> Expressions::SavedIfHasSubplans(const Expr* expression) const {
  const bool has_any = query_.statement->subplans != NIL && Pg(contain_subplans, AsNode(expression));
  return has_any ? std::optional(query_) : std::nullopt;
}

Operand Expressions::InEngine(Expr* expression) {
  try {
    return Dispatch(expression);
  } catch (const Error& error) {
    if (error.code != sqlstate::kFeatureNotSupported && error.code != sqlstate::kProgramLimitExceeded) throw;
    throw NotPushable{error.message};
  }
}

Operand Expressions::Translate(Expr* expression) {
  const NestingLevel level(query_.depth);
  if (!lacked_.contains(expression)) {
    const bool may_call = calls_backend_ && !IsA(expression, Var) && !IsA(expression, Const);
    const auto before = may_call ? SavedIfHasSubplans(expression) : std::nullopt;
    try {
      Operand value = InEngine(expression);
      CheckSqlLength(value.sql);
      return value;
    } catch (NotPushable& refusal) {
      if (!may_call) throw;
      if (before) query_ = *before;
      lacked_[expression] = std::move(refusal.reason);
    }
  }
  if (!calls_backend_) throw NotPushable{lacked_[expression]};
  return OfBackendCall(expression, lacked_[expression]);
}

Operand Expressions::TranslateConditional(Expr* expression) {
  const NestingLevel level(query_.conditional_depth);
  return Translate(expression);
}

// The expression as EXPLAIN VERBOSE prints it. Its Vars must refer to the tables' own columns, because the plan nodes
// in between have been replaced. A NULL stands in for what cannot be written that way.
Expr* Expressions::ForExplain(Expr* expression) const {
  return MutateExpression(expression, [&](Node* node) -> Node* {
    if (const Operand* provided = FindProvided(node); provided != nullptr && IsA(node, Aggref))
      return AsNode(provided->explain_expr);
    if (const auto* window = FIRN_AS(WindowFunc, node)) {
      return AsNode(Pg(makeFuncExpr, window->winfnoid, window->wintype, NIL, window->wincollid, Oid{InvalidOid},
                       COERCE_EXPLICIT_CALL));
    }
    const auto* var = FIRN_AS(Var, node);
    if (var == nullptr) return IsA(node, SubPlan) ? NullOfType(node) : nullptr;
    const auto& columns = rows_.at(var->varno)->columns;
    const auto column = columns.find(var->varattno);
    Expr* shown = column != columns.end() && column->second.value ? column->second.value->explain_expr : nullptr;
    return shown != nullptr ? AsNode(shown) : NullOfType(node);
  });
}

Expr* Expressions::Residual(Expr* expression, QueryBlock& block) {
  return MutateExpression(expression, [&](Node* node) -> Node* {
    const auto* var = FIRN_AS(Var, node);
    const Operand* value = FindProvided(node);
    if (var != nullptr) {
      const QueryBlock& source = *rows_.at(var->varno);
      const auto column = source.columns.find(var->varattno);
      if (column != source.columns.end() && !column->second.value && !IsVolatileOrHasSubPlan(column->second.residual)) {
        return AsNode(column->second.residual);
      }
      value = &source.Value(var->varattno);
    }
    if (value == nullptr) return nullptr;
    ++query_.last_number;
    if (query_.last_number == PG_INT16_MAX) throw NotPushable{"it has too many parts"};
    block.residual_inputs[query_.last_number] = value->With(value->sql, value->can_fail);
    block.residual_inputs[query_.last_number].explain_expr = ForExplain(reinterpret_cast<Expr*>(node));
    return AsNode(Pg([&] {
      return makeVar(INDEX_VAR, static_cast<AttrNumber>(query_.last_number), exprType(node), exprTypmod(node),
                     exprCollation(node), 0);
    }));
  });
}

iceberg::Predicate Expressions::Filter(List* conditions, QueryBlock& block) {
  iceberg::Predicate pruning;
  for (Expr* condition : Each<Expr>(conditions)) {
    const EngineQuery before = query_;
    try {
      Operand test = Translate(condition);
      // It could fail on a row that PostgreSQL has yet to filter out, perhaps one that row security hides.
      if (test.can_fail) block.RequireFiltered();
      block.AddCondition(test);
      pruning.operands.push_back(std::move(test.pruning));
    } catch (NotPushable& refusal) {
      query_ = before;
      block.local_conds_reasons.push_back(std::move(refusal.reason));
      block.local_conds = Pg(lappend, block.local_conds, block.keeps_vars ? condition : Residual(condition, block));
      pruning.operands.push_back({iceberg::Predicate::Op::kUnknown});
    }
  }
  return pruning;
}

std::map<int, Column> Expressions::Project(List* targets, const std::set<int>& needed, QueryBlock& block) {
  std::map<int, Column> columns;
  for (const TargetEntry* target : Each<TargetEntry>(targets)) {
    if (!needed.contains(target->resno)) continue;
    Column& column = columns[target->resno];
    const std::optional<EngineQuery> before = IsA(target->expr, Var) ? std::nullopt : std::optional(query_);
    // The result's rows go to PostgreSQL anyway, which can compute the rest of such a column as it passes them on.
    calls_backend_ = !query_.final_targets.contains(target->expr) || IsCostly(target->expr);
    const AtExit restore([this] { calls_backend_ = true; });
    try {
      const Operand value = Translate(target->expr);
      if (value.can_fail) block.RequireFiltered();
      RequireNoOuterZero(query_, target->expr, value);
      column.value = value.is_null ? value.Null() : value.With(value.sql, value.can_fail);
      column.value->explain_expr = ForExplain(target->expr);
    } catch (NotPushable& refusal) {
      if (before) query_ = *before;
      column = {std::nullopt, Residual(target->expr, block), std::move(refusal.reason)};
    }
  }
  return columns;
}

}  // namespace firn
