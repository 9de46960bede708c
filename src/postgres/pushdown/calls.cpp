// Expressions: calls of the functions and operators on the allow-list.

#include "common/text.h"
#include "postgres/pushdown/expressions.h"
#include "postgres/pushdown/regex_translation.h"
#include "postgres/types/locale_tables.h"
#include "protocol/engine_values.h"

extern "C" {
#include "utils/fmgroids.h"
}

namespace firn {
namespace {

using iceberg::Kind;
using Use = ParameterSpec::Use;

bool IsPositive(Expr* expression) {
  const auto* constant = FIRN_AS(Const, expression);
  if (constant == nullptr || constant->constisnull) return false;
  return constant->consttype == INT8OID ? DatumGetInt64(constant->constvalue) > 0
                                        : DatumGetInt32(constant->constvalue) > 0;
}

std::string AsArgument(const Operand& value) {
  if (value.base_type == NUMERICOID) return ToNumeric(value).sql;
  return value.storage == Storage::kDate || value.storage == Storage::kTimestamp ? "pg_count(" + value.sql + ")"
                                                                                 : value.sql;
}

std::string AsResult(const std::string& sql, Oid type) {
  if (type == DATEOID) return "pg_date(" + sql + ")";
  if (type == TIMESTAMPOID) return "pg_timestamp(" + sql + ")";
  if (type == TIMESTAMPTZOID) return "pg_timestamptz(" + sql + ")";
  return sql;
}

// The precision of the decimal that holds every value of an integer type.
int DigitsOfInteger(Storage storage) {
  if (storage == Storage::kInt2) return 5;
  return storage == Storage::kInt4 ? 10 : 19;
}

// A cast to integer that cannot round or fail, such as that of most fields of a time. A year stays good for pruning.
std::optional<Operand> AsSmallInteger(const std::vector<Operand>& arguments, Oid function) {
  constexpr int kDigitsThatFit = 9;
  if (function != F_INT4_NUMERIC) return std::nullopt;
  const Operand& number = arguments[0];
  if (number.storage != Storage::kDecimal || number.type.scale > 0 || number.type.precision > kDigitsThatFit)
    return std::nullopt;
  Operand integer = Operand::Of(CastTo(number.sql, {Kind::kInt}), INT4OID, number.can_fail);
  integer.derived = number.derived;
  return integer;
}

Expr* OidConstant(Oid value) {
  return &Pg(makeConst, Oid{OIDOID}, -1, Oid{InvalidOid}, 4, ObjectIdGetDatum(value), false, true)->xpr;
}

}  // namespace

NotPushable Expressions::Call::Refusal() const { return {"function " + ToUtf8(Pg(format_procedure, function))}; }

Datum Expressions::Call::Constant(int index) const {
  const auto* constant = FIRN_AS(Const, Argument(index));
  if (constant == nullptr || constant->constisnull)
    throw NotPushable{Refusal().reason + " with an argument that is no constant"};
  return constant->constvalue;
}

std::vector<Operand> Expressions::Arguments(const Call& call) {
  std::vector<Operand> arguments;
  for (Expr* argument : Each<Expr>(call.arguments)) arguments.push_back(Translate(argument));
  return arguments;
}

// Replaces the placeholders of `allowed.sql`.
Operand Expressions::FillTemplate(const Call& call, const Allowed& allowed, const std::vector<Operand>& arguments) {
  if (allowed.searches_text) RequireDeterministic(call.collation);
  // The engine's text is UTF-8. In another database encoding, byte lengths and the order of jsonb keys would differ.
  const auto is_text = [](const Operand& value) { return value.type.kind == Kind::kString; };
  if (GetDatabaseEncoding() != PG_UTF8 && std::ranges::any_of(arguments, is_text))
    throw NotPushable{"text functions outside UTF-8"};
  if (std::ranges::any_of(arguments, [](const Operand& value) { return value.origin.has_value(); }))
    throw call.Refusal();

  std::string sql;
  for (size_t i = 0; i < allowed.sql.size(); ++i) {
    if (allowed.sql[i] != '@') {
      sql += allowed.sql[i];
      continue;
    }
    ++i;
    const char name = allowed.sql[i];
    if (name == 'z' || name == 'u') {
      sql += name == 'z' ? SessionZone() : "CAST('' AS BLOB)";
    } else if (name == 'U' || name == 'L') {
      if (!OidIsValid(call.collation) || !CaseTable(call.collation, name == 'U'))
        throw NotPushable{"letter case under this collation"};
      sql += query_.Parameter(OidConstant(call.collation), {{Kind::kBinary}, name == 'U' ? Use::kUpper : Use::kLower});
    } else {
      sql += AsArgument(arguments.at(name - '0'));
    }
  }
  query_.fallible_calls += allowed.can_fail ? 1 : 0;
  return Operand::Of(AsResult(sql, call.result), call.result,
                     allowed.can_fail || std::ranges::any_of(arguments, &Operand::can_fail));
}

// +, - and * of numerics. A DECIMAL overflows where a numeric does not, so DuckDB's own operators are used only if 38
// digits hold any result. Otherwise the operands become BLOBs.
Operand Expressions::OfDecimals(const Call& call, const std::string& symbol) {
  const std::vector<Operand> values = Arguments(call);
  const iceberg::Type& a = values[0].type;
  const iceberg::Type& b = values[1].type;
  const int scale = symbol == "*" ? a.scale + b.scale : std::max(a.scale, b.scale);
  const int precision =
      symbol == "*" ? a.precision + b.precision : std::max(a.precision - a.scale, b.precision - b.scale) + scale + 1;
  if (values[0].storage != Storage::kDecimal || values[1].storage != Storage::kDecimal ||
      precision > iceberg::kMaxDecimalPrecision) {
    static const std::map<std::string, std::string> functions = {{"*", "multiply"}, {"+", "add"}, {"-", "subtract"}};
    Operand result = FillTemplate(call, {.sql = std::format("pg_{}(@0, @1)", functions.at(symbol))}, values);
    if (symbol == "*" && values[0].storage == Storage::kDecimal && values[1].storage == Storage::kDecimal) {
      const size_t wider = a.precision < b.precision ? 1 : 0;
      result.factors =
          std::format("pg_unscaled({}), pg_unscaled({}), {}", values[wider].sql, values[1 - wider].sql, scale);
    }
    return result;
  }
  // DuckDB keeps a product in 64 bits if its operands are, and fails when that is too few.
  const std::string sql = symbol == "*" && precision > 18
                              ? std::format("pg_wide_product({}, {})", values[0].sql, values[1].sql)
                              : std::format("({} {} {})", values[0].sql, symbol, values[1].sql);
  return Operand::Decimal(CastTo(sql, {Kind::kDecimal, precision, scale}), precision, scale,
                          values[0].can_fail || values[1].can_fail);
}

// DuckDB's own LIKE is faster, but has no escape character.
Operand Expressions::OfLike(const Call& call, const Allowed& allowed) {
  const auto* pattern = FIRN_AS(Const, call.Argument(1));
  const bool is_plain =
      pattern != nullptr && !pattern->constisnull && TextOf(pattern->constvalue).find('\\') == std::string::npos;
  const bool is_negated = allowed.sql.starts_with("(NOT");
  const Allowed own{.sql = is_negated ? "(@0 NOT LIKE @1)" : "(@0 LIKE @1)", .searches_text = true};
  const std::vector<Operand> arguments = Arguments(call);
  Operand test = FillTemplate(call, is_plain ? own : allowed, arguments);
  if (!is_negated) test.pruning = PruningByPrefix(arguments[0], call.Argument(1), /*is_pattern=*/true);
  return test;
}

Operand Expressions::OfConstant(std::string_view bytes, Oid type) {
  const Datum value = PointerGetDatum(Pg(cstring_to_text_with_len, bytes.data(), static_cast<int>(bytes.size())));
  return Translate(&Pg(makeConst, type, -1, Oid{InvalidOid}, -1, value, false, false)->xpr);
}

Operand Expressions::OfRegex(const Call& call, const Allowed& allowed) {
  RequireDeterministic(call.collation);
  const std::string& use = allowed.sql;
  const std::string pattern = TextOf(call.Constant(1));
  std::optional<TranslatedRegex> regex;
  std::string sql;
  if (GetDatabaseEncoding() != PG_UTF8) throw NotPushable{"text functions outside UTF-8"};
  if (use == "substring") {
    regex = TranslateForSubstring(pattern, call.collation);
    sql =
        std::format("(CASE WHEN regexp_matches(@0, @1) THEN regexp_extract(@0, @1, {}) END)", regex ? regex->group : 0);
  } else if (use == "replace") {
    const std::string flags = list_length(call.arguments) > 3 ? TextOf(call.Constant(3)) : "";
    regex = TranslateForReplace(pattern, TextOf(call.Constant(2)), flags, call.collation);
    sql = std::format("regexp_replace(@0, @1, @2{})", flags.find('g') != std::string::npos ? ", 'g'" : "");
  } else {
    regex = TranslateForMatch(pattern, /*ignores_case=*/use.ends_with('*'), call.collation);
    sql = use.starts_with('!') ? "(NOT regexp_matches(@0, @1))" : "regexp_matches(@0, @1)";
  }
  if (!regex) throw NotPushable{call.Refusal().reason + " with this pattern"};
  const Operand text = Translate(call.Argument(0));
  Operand result = FillTemplate(call, {.sql = sql},
                                {text, OfConstant(regex->pattern, TEXTOID), OfConstant(regex->rewrite, TEXTOID)});
  if (!regex->is_for_ascii_only) return result;
  return WithBackendUnless("pg_is_ascii(" + text.sql + ") IS NOT FALSE", result, call.whole,
                           call.Refusal().reason + ", of text that is not ASCII");
}

Operand Expressions::OfTypmod(const Call& call) {
  const int32 typmod = DatumGetInt32(call.Constant(1));
  const int32 size = typmod - VARHDRSZ;
  Operand value = Translate(call.Argument(0));
  if (size < 0) return value;
  if (call.result == NUMERICOID) {
    const int precision = NumericPrecision(typmod);
    const int scale = NumericScale(typmod);
    const bool only_widens = value.storage == Storage::kDecimal && precision <= iceberg::kMaxDecimalPrecision &&
                             scale >= value.type.scale && precision - scale >= value.type.precision - value.type.scale;
    if (only_widens)
      return Operand::Decimal(CastTo(value.sql, {Kind::kDecimal, precision, scale}), precision, scale, value.can_fail);
    return FillTemplate(call, {.sql = std::format("pg_numeric_fit(@0, {}, {})", precision, scale), .can_fail = true},
                        {value});
  }
  // Only an explicit cast truncates. An implicit one raises an error for text that is too long.
  if (!DatumGetBool(call.Constant(2))) throw call.Refusal();
  const std::string cut = std::format("pg_left(@0, {})", size);
  value = FillTemplate(call, {.sql = call.result == BPCHAROID ? std::format("rpad({}, {}, ' ')", cut, size) : cut},
                       {value});
  value.typmod = typmod;
  return value;
}

Operand Expressions::OfContainment(const Call& call, const Allowed& allowed) {
  const Codec array = Codec::For(Pg(exprType, AsNode(call.Argument(0))), -1, CurrentMemoryContext);
  if (array.storage != Storage::kArray) throw call.Refusal();
  RequirePlainElements(array.members[0], call.collation);
  std::vector<Operand> arguments;
  for (Expr* argument : Each<Expr>(call.arguments)) {
    const ParameterSpec spec{array.members[0].type, Use::kArray};
    arguments.push_back(IsParameter(argument) ? Operand::Of(CastTo(query_.Parameter(argument, spec), array.type), array)
                                              : Translate(argument));
  }
  return FillTemplate(call, allowed, arguments);
}

Operand Expressions::OfJsonPath(const Call& call, const Allowed& allowed) {
  call.Constant(1);  // Throws unless the path is a constant.
  const std::vector<Expr*> steps = ElementsOf(FIRN_AS(Const, call.Argument(1)));
  const auto is_null = [](Expr* step) { return reinterpret_cast<Const*>(step)->constisnull; };
  // DuckDB folds a call with a constant NULL argument to NULL, and so would not raise the other argument's errors.
  if (steps.size() > iceberg::kMaxNesting || std::ranges::any_of(steps, is_null)) throw call.Refusal();
  Operand value = Translate(call.Argument(0));
  for (Expr* step : steps)
    value = value.With(std::format("pg_jsonb_step({}, {})", value.sql, Translate(step).sql), value.can_fail);
  return FillTemplate(call, allowed, {value});
}

Operand Expressions::OfConcat(const Call& call) {
  Operand all = Operand::Of("''", TEXTOID);
  for (Expr* argument : Each<Expr>(call.arguments)) {
    if (const auto* word = FIRN_AS(Const, argument);
        word != nullptr && word->consttype == UNKNOWNOID && !word->constisnull) {
      const Datum text = PointerGetDatum(Pg(cstring_to_text, DatumGetCString(word->constvalue)));
      argument = &Pg(makeConst, Oid{TEXTOID}, -1, call.collation, -1, text, false, false)->xpr;
    }
    const Operand part = Translate(argument);
    if (!part.IsText() && !part.IsInteger()) throw call.Refusal();
    all = all.With(all.sql + ", " + part.sql, all.can_fail || part.can_fail);
  }
  return FillTemplate(call, {.sql = "concat(@0)"}, {all});
}

Operand Expressions::OfTextCast(CoerceViaIO* cast) {
  const Operand value = Translate(cast->arg);
  const bool to_text = cast->resulttype == TEXTOID || cast->resulttype == VARCHAROID;
  Call call{.result = cast->resulttype};
  Oid parameter = InvalidOid;
  bool is_varlena = false;
  if (to_text) {
    Pg(getTypeOutputInfo, value.base_type, &call.function, &is_varlena);
  } else {
    Pg(getTypeInputInfo, cast->resulttype, &call.function, &parameter);
  }
  const Allowed* allowed = FindAllowed(call.function);
  if (allowed == nullptr || (!to_text && !value.IsText()))
    throw NotPushable{"a cast from " + TypeNameOf(value.base_type) + " to " + TypeNameOf(cast->resulttype)};
  Operand result = FillTemplate(call, *allowed, {value});
  if (allowed->kind != Allowed::Kind::kTimeText) return result;
  return WithBackendUnless("{I}", result, &cast->xpr, "a cast to text, if DateStyle is not ISO");
}

Operand Expressions::OfCall(const Call& call) {
  using enum Allowed::Kind;
  const Allowed* allowed = FindAllowed(call.function);
  if (allowed == nullptr || call.result == CSTRINGOID) throw call.Refusal();
  switch (allowed->kind) {
    case kComparison:
      return OfComparison(call, allowed->sql);
    case kDecimal:
      return OfDecimals(call, allowed->sql);
    case kLike:
      return OfLike(call, *allowed);
    case kTimeField:
      return OfTimeField(call, *allowed);
    case kTypmod:
      return OfTypmod(call);
    case kContainment:
      return OfContainment(call, *allowed);
    case kJsonPath:
      return OfJsonPath(call, *allowed);
    case kDivision:
      return FillTemplate(call, {.sql = allowed->sql, .can_fail = !IsPositive(call.Argument(1))}, Arguments(call));
    case kToDecimal: {
      const Operand value = Translate(call.Argument(0));
      const int digits = DigitsOfInteger(value.storage);
      return Operand::Decimal(CastTo(value.sql, {Kind::kDecimal, digits, 0}), digits, 0, value.can_fail);
    }
    case kTimeCast:
      return OfTimeCast(call, *allowed);
    case kTimeFormat:
      return OfTimeFormat(call, *allowed);
    case kRegex:
      return OfRegex(call, *allowed);
    case kPrefix: {
      const std::vector<Operand> arguments = Arguments(call);
      Operand test = FillTemplate(call, *allowed, arguments);
      test.pruning = PruningByPrefix(arguments[0], call.Argument(1), /*is_pattern=*/false);
      return test;
    }
    case kTimeText:
    case kSet:
      throw call.Refusal();
    case kConcat:
      return OfConcat(call);
    case kPlain:
      break;
  }
  const std::vector<Operand> arguments = Arguments(call);
  if (const auto integer = AsSmallInteger(arguments, call.function)) return *integer;
  return FillTemplate(call, *allowed, arguments);
}

}  // namespace firn
