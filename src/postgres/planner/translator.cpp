#include "postgres/planner/translator.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "postgres/planner/scan_path.h"
#include "postgres/planner/time_travel.h"
#include "postgres/table/row_codec.h"
#include "postgres/types/decimal.h"

namespace firn {
namespace {

using iceberg::Kind;

// Well inside DuckDB's own limit, and its threads' stacks.
constexpr int kMaxDepth = 50;

bool IsTextType(Oid type) { return type == TEXTOID || type == VARCHAROID; }

bool IsExactScalar(const Operand& operand, Oid type) {
  switch (operand.storage) {
    case Storage::kBool:
    case Storage::kInt2:
    case Storage::kInt4:
    case Storage::kInt8:
    case Storage::kFloat4:
    case Storage::kFloat8:
      return true;
    default:
      return IsTextType(type);
  }
}

// The narrowest decimal that holds a numeric constant, with the decimals that it shows.
std::optional<iceberg::Type> DecimalTypeOf(const Const* constant) {
  if (constant == nullptr || constant->constisnull) return std::nullopt;
  const int scale = Pg(ScaleNumeric, constant->constvalue, iceberg::kMaxDecimalPrecision, 0).display_scale;
  for (int precision = std::max(scale, 1); precision <= iceberg::kMaxDecimalPrecision; ++precision) {
    if (Pg(ScaleNumeric, constant->constvalue, precision, scale).size == ScaledNumeric::Size::kFits) {
      return iceberg::Type{Kind::kDecimal, precision, scale};
    }
  }
  return std::nullopt;
}

}  // namespace

bool IsFixed(const void* expression) {
  const bool varies = AnyNode(expression, [](Node* node) {
    return IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
           IsA(node, WindowFunc) || IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) || IsA(node, CurrentOfExpr) ||
           IsA(node, CaseTestExpr);
  });
  return !varies && !Pg(contain_volatile_functions, AsNode(expression)) &&
         !Pg(expression_returns_set, AsNode(expression));
}

std::string BuiltInOperatorName(Oid operator_id) {
  return operator_id < FirstGenbkiObjectId ? Pg(get_opname, operator_id) : "";
}

bool HasEngineEquality(Oid type, int32 typmod, const Operand& operand, Oid collation) {
  type = Pg(getBaseTypeAndTypmod, type, &typmod);
  // char(n) is always padded to the same length.
  if (IsTextType(type) || (type == BPCHAROID && typmod > 0)) {
    return OidIsValid(collation) && Pg(get_collation_isdeterministic, collation);
  }
  return operand.storage <= Storage::kFreeDecimal || Pg(type_is_enum, type);
}

bool HasEngineOrder(Oid type, const Operand& operand, Oid collation) {
  if (!IsTextType(Pg(getBaseType, type))) return operand.storage <= Storage::kFreeDecimal;
  return GetDatabaseEncoding() == PG_UTF8 && OidIsValid(collation) &&
         Pg(pg_newlocale_from_collation, collation)->collate_is_c;
}

std::string EngineTypeName(const iceberg::Type& type) {
  static const std::map<Kind, std::string> differing = {
      {Kind::kLong, "BIGINT"}, {Kind::kString, "VARCHAR"}, {Kind::kBinary, "BLOB"}};
  return differing.contains(type.kind) ? differing.at(type.kind) : iceberg::TypeName(type);
}

std::string CastTo(const std::string& sql, const iceberg::Type& type) {
  return std::format("CAST({} AS {})", sql, EngineTypeName(type));
}

Translator::Translator(PlannerInfo* root, RelOptInfo* rel)
    : layout_(LayoutOfRel(root, rel)), range_table_index_(rel->relid) {
  if (Expr* version = VersionOf(planner_rt_fetch(rel->relid, root)))
    version_parameter_ = AddParameter(version, {{Kind::kString}});
}

Codec Translator::CodecOf(const Expr* expression) const {
  return Codec::For(Pg(exprType, AsNode(expression)), Pg(exprTypmod, AsNode(expression)), CurrentMemoryContext);
}

// The same value gets the same parameter, so that DuckDB recognises a repeated GROUP BY expression.
int Translator::AddParameter(Expr* expression, const ParameterSpec& spec) {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].second == spec && Pg(equal, parameters_[i].first, expression)) return static_cast<int>(i);
  }
  parameters_.emplace_back(expression, spec);
  return static_cast<int>(parameters_.size() - 1);
}

std::optional<std::string> Translator::Column(AttrNumber attnum) {
  const auto column = layout_->Find(attnum);
  if (!column) return std::nullopt;
  attnums_.insert(attnum);
  return "t." + SqlIdentifier(EngineName(*layout_, *column));
}

std::optional<Operand> Translator::OfVar(Var* var) {
  const auto column = layout_->Find(var->varattno);
  if (std::cmp_not_equal(var->varno, range_table_index_) || var->varlevelsup != 0 || !column) return std::nullopt;
  const Codec& codec = layout_->codecs[*column];
  Operand operand{Column(var->varattno).value_or(""), codec.storage, codec.type, var->varattno};
  if (codec.storage == Storage::kBool) {
    auto* truth = reinterpret_cast<Expr*>(Pg(makeBoolConst, true, false));
    operand.pruning = {iceberg::Predicate::Op::kIn, var->varattno, {int64_t{AddParameter(truth, {codec.type})}}};
  }
  return operand;
}

// Only types all of whose values the engine has. Dates and numerics become parameters in comparisons too.
std::optional<Operand> Translator::OfFixedValue(Expr* expression) {
  const Oid type = Pg(getBaseType, Pg(exprType, AsNode(expression)));
  if (Pg(get_typtype, type) != TYPTYPE_BASE || Pg(get_element_type, type) != InvalidOid) return std::nullopt;
  const Codec codec = CodecOf(expression);
  Operand operand{.storage = codec.storage, .type = codec.type};
  if (type == NUMERICOID) {
    const auto decimal = DecimalTypeOf(FIRN_AS(Const, expression));
    if (!decimal) return std::nullopt;
    operand = {.storage = Storage::kDecimal, .type = *decimal};
  } else if (!IsExactScalar(operand, type)) {
    return std::nullopt;
  }
  // A parameter is computed at the start, even if no row would have reached it.
  operand.can_fail = !IsA(expression, Const) && !IsA(expression, Param);
  operand.sql = ParameterSql(AddParameter(expression, {operand.type}));
  return operand;
}

std::optional<Operand> Translator::OfRelabel(RelabelType* relabel) {
  const Oid from = Pg(getBaseType, Pg(exprType, AsNode(relabel->arg)));
  const Oid to = Pg(getBaseType, relabel->resulttype);
  return from == to || (IsTextType(from) && IsTextType(to)) ? Translate(relabel->arg) : std::nullopt;
}

std::optional<Operand> Translator::OfCast(FuncExpr* cast) {
  struct Cast {
    Storage storage;
    iceberg::Type type;
    bool keeps_value;
    const char* range_check = nullptr;
  };
  static const std::map<Oid, Cast> casts = {
      {F_INT4_INT2, {Storage::kInt4, {Kind::kInt}, true}},
      {F_INT8_INT2, {Storage::kInt8, {Kind::kLong}, true}},
      {F_INT8_INT4, {Storage::kInt8, {Kind::kLong}, true}},
      {F_FLOAT8_FLOAT4, {Storage::kFloat8, {Kind::kDouble}, true}},
      {F_FLOAT8_INT2, {Storage::kFloat8, {Kind::kDouble}, false}},
      {F_FLOAT8_INT4, {Storage::kFloat8, {Kind::kDouble}, false}},
      {F_NUMERIC_INT2, {Storage::kDecimal, {Kind::kDecimal, 5, 0}, false}},
      {F_NUMERIC_INT4, {Storage::kDecimal, {Kind::kDecimal, 10, 0}, false}},
      {F_NUMERIC_INT8, {Storage::kDecimal, {Kind::kDecimal, 19, 0}, false}},
      {F_INT4_BOOL, {Storage::kInt4, {Kind::kInt}, false}},
      {F_INT4_INT8, {Storage::kInt4, {Kind::kInt}, false, "pg_integer"}},
      {F_INT2_INT4, {Storage::kInt2, {Kind::kInt}, false, "pg_smallint"}},
      {F_INT2_INT8, {Storage::kInt2, {Kind::kInt}, false, "pg_smallint"}},
  };
  const auto found = casts.find(cast->funcid);
  const auto argument = found == casts.end() ? std::nullopt : Translate(static_cast<Expr*>(linitial(cast->args)));
  if (!argument) return std::nullopt;
  const Cast& to = found->second;
  return Operand{
      to.range_check != nullptr ? std::format("{}({})", to.range_check, argument->sql) : CastTo(argument->sql, to.type),
      to.storage, to.type, to.keeps_value ? argument->column : AttrNumber{InvalidAttrNumber},
      argument->can_fail || to.range_check != nullptr};
}

// CASE WHEN and COALESCE. Not of numerics, whose branches may show different decimals.
std::optional<Operand> Translator::OfChoice(Expr* expression) {
  std::optional<Operand> result;
  std::string sql;
  const auto branch = [&](const std::string& lead_in, Expr* value) {
    result = Infallible(value);
    if (result) sql += lead_in + result->sql;
    return result && IsExactScalar(*result, Pg(exprType, AsNode(expression)));
  };
  if (auto* coalesce = FIRN_AS(CoalesceExpr, expression)) {
    for (Expr* argument : Each<Expr>(coalesce->args)) {
      if (!branch(sql.empty() ? "coalesce(" : ", ", argument)) return std::nullopt;
    }
    sql += ")";
  } else {
    auto* choice = reinterpret_cast<CaseExpr*>(expression);
    if (choice->arg != nullptr) return std::nullopt;
    sql = "(CASE";
    for (CaseWhen* when : Each<CaseWhen>(choice->args)) {
      const auto condition = Infallible(when->expr);
      if (!condition || !branch(" WHEN " + condition->sql + " THEN ", when->result)) return std::nullopt;
    }
    if (!branch(" ELSE ", choice->defresult)) return std::nullopt;
    sql += " END)";
  }
  return result ? std::optional(Operand{sql, result->storage, result->type}) : std::nullopt;
}

std::optional<Operand> Translator::Translate(Expr* expression) {
  if (depth_ == kMaxDepth) return std::nullopt;
  ++depth_;
  const AtExit leave([&] { --depth_; });
  if (IsFixed(expression)) return OfFixedValue(expression);
  switch (nodeTag(expression)) {
    case T_Var:
      return OfVar(FIRN_AS(Var, expression));
    case T_RelabelType:
      return OfRelabel(FIRN_AS(RelabelType, expression));
    case T_FuncExpr:
      return OfCast(FIRN_AS(FuncExpr, expression));
    case T_CaseExpr:
    case T_CoalesceExpr:
      return OfChoice(expression);
    case T_BoolExpr:
      return OfBoolean(FIRN_AS(BoolExpr, expression));
    case T_NullTest:
      return OfNullTest(FIRN_AS(NullTest, expression));
    case T_BooleanTest:
      return OfBooleanTest(FIRN_AS(BooleanTest, expression));
    case T_ScalarArrayOpExpr:
      return OfInList(FIRN_AS(ScalarArrayOpExpr, expression));
    case T_Aggref: {
      const auto parts = OfAggregate(FIRN_AS(Aggref, expression));
      return parts ? parts->value : std::nullopt;
    }
    case T_OpExpr: {
      auto* operation = reinterpret_cast<OpExpr*>(expression);
      const std::string name = list_length(operation->args) == 2 ? BuiltInOperatorName(operation->opno) : "";
      if (name == "~~" || name == "!~~") return OfLike(operation, name[0] == '!');
      if (name.size() == 1 && std::strchr("+-*/%", name[0]) != nullptr) return OfArithmetic(operation, name[0]);
      return OfComparison(operation, name);
    }
    default:
      return std::nullopt;
  }
}

std::optional<Operand> Translator::Infallible(Expr* expression) {
  std::optional<Operand> operand = Translate(expression);
  return operand && !operand->can_fail ? operand : std::nullopt;
}

std::optional<Operand> Translator::Condition(Expr* expression) {
  // PostgreSQL too computes a condition without columns once, before the scan.
  return Attempt([&] { return IsFixed(expression) ? Translate(expression) : Infallible(expression); });
}

std::optional<Operand> Translator::GroupKey(Expr* expression) {
  return Attempt([&]() -> std::optional<Operand> {
    Node* node = AsNode(expression);
    auto key = IsFixed(node) ? std::nullopt : Translate(expression);
    if (!key || !HasEngineEquality(Pg(exprType, node), Pg(exprTypmod, node), *key, Pg(exprCollation, node))) {
      return std::nullopt;
    }
    return key;
  });
}

std::optional<std::string> Translator::SortKey(Expr* expression, const SortGroupClause& clause) {
  return Attempt([&]() -> std::optional<std::string> {
    Node* node = AsNode(expression);
    const std::string name = BuiltInOperatorName(clause.sortop);
    const auto key = (name == "<" || name == ">") && !IsFixed(node) ? Translate(expression) : std::nullopt;
    if (!key || !HasEngineOrder(Pg(exprType, node), *key, Pg(exprCollation, node))) return std::nullopt;
    return std::format("{} {} NULLS {}", key->sql, name == "<" ? "ASC" : "DESC", clause.nulls_first ? "FIRST" : "LAST");
  });
}

std::optional<AggregateParts> Translator::Aggregate(Aggref* aggregate) {
  return Attempt([&] { return OfAggregate(aggregate); });
}

std::optional<std::string> Translator::RowCount(Node* expression, ParameterSpec::Use use) {
  if (!IsFixed(expression)) return std::nullopt;
  return ParameterSql(AddParameter(reinterpret_cast<Expr*>(expression), {{Kind::kLong}, use}));
}

List* Translator::Finish(EnginePlan& plan) const {
  plan.relid = layout_->relid;
  plan.version_parameter = version_parameter_;
  plan.attnums.assign(attnums_.begin(), attnums_.end());
  List* expressions = NIL;
  for (const auto& [expression, spec] : parameters_) {
    plan.parameters.push_back(spec);
    expressions = Pg(lappend, expressions, expression);
  }
  return expressions;
}

}  // namespace firn
