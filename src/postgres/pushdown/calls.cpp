// Expressions: calls of the functions and operators on the allow-list.

#include "common/text.h"
#include "postgres/pushdown/expressions.h"
#include "postgres/types/locale_tables.h"
#include "protocol/engine_values.h"

extern "C" {
#include "utils/datetime.h"
}

namespace firn {
namespace {

using iceberg::Kind;
using protocol::TimeField;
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

std::optional<TimeField> FieldNamed(const std::string& unit) {
  using enum TimeField;
  static const std::map<int, TimeField> fields = {{DTK_MICROSEC, kMicrosecond},
                                                  {DTK_MILLISEC, kMillisecond},
                                                  {DTK_SECOND, kSecond},
                                                  {DTK_MINUTE, kMinute},
                                                  {DTK_HOUR, kHour},
                                                  {DTK_DAY, kDay},
                                                  {DTK_WEEK, kWeek},
                                                  {DTK_MONTH, kMonth},
                                                  {DTK_QUARTER, kQuarter},
                                                  {DTK_YEAR, kYear},
                                                  {DTK_DECADE, kDecade},
                                                  {DTK_CENTURY, kCentury},
                                                  {DTK_MILLENNIUM, kMillennium},
                                                  {DTK_DOW, kDayOfWeek},
                                                  {DTK_ISODOW, kIsoDayOfWeek},
                                                  {DTK_DOY, kDayOfYear},
                                                  {DTK_ISOYEAR, kIsoYear},
                                                  {DTK_EPOCH, kEpoch}};
  std::string word = AsciiLower(unit);
  int code = 0;
  const bool is_unit = DecodeUnits(0, word.data(), &code) == UNITS;
  const bool is_special = word == "dow" || word == "isodow" || word == "doy" || word == "isoyear" || word == "epoch";
  if (is_special) DecodeSpecial(0, word.data(), &code);
  return (is_unit || is_special) && fields.contains(code) ? std::optional(fields.at(code)) : std::nullopt;
}

// Whether extract takes the field, but date_trunc does not.
bool IsOnlyExtracted(TimeField field) {
  using enum TimeField;
  return field == kDayOfWeek || field == kIsoDayOfWeek || field == kDayOfYear || field == kIsoYear || field == kEpoch;
}

bool IsClockField(TimeField field) {
  using enum TimeField;
  return field == kMicrosecond || field == kMillisecond || field == kSecond || field == kMinute || field == kHour;
}

// The precision of the decimal that holds every value of an integer type.
int DigitsOfInteger(Storage storage) {
  if (storage == Storage::kInt2) return 5;
  return storage == Storage::kInt4 ? 10 : 19;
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

std::string Expressions::SessionZone() {
  return query_.Parameter(&Pg(makeNullConst, Oid{TEXTOID}, -1, Oid{InvalidOid})->xpr, {{Kind::kBinary}, Use::kZone});
}

Operand Expressions::NamedZone(const Call& call, int index) {
  if (!ZoneTable(ToServerText(TextOf(call.Constant(index))))) throw NotPushable{"this time zone"};
  return Operand::Of(query_.Parameter(call.Argument(index), {{Kind::kBinary}, Use::kZone}), BYTEAOID);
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
  const Allowed own{.sql = allowed.sql.starts_with("(NOT") ? "(@0 NOT LIKE @1)" : "(@0 LIKE @1)",
                    .searches_text = true};
  return FillTemplate(call, is_plain ? own : allowed, Arguments(call));
}

Operand Expressions::OfTimeField(const Call& call, const Allowed& allowed) {
  const auto field = FieldNamed(TextOf(call.Constant(0)));
  const Operand subject = Translate(call.Argument(1));
  const bool is_date = subject.base_type == DATEOID;
  const bool truncates = call.result == subject.base_type;
  if (!field || (truncates && IsOnlyExtracted(*field)) || (is_date && IsClockField(*field)) ||
      (subject.base_type == INTERVALOID && field != TimeField::kEpoch))
    throw call.Refusal();
  const Operand code = Operand::Of(std::to_string(static_cast<int>(*field)), INT4OID);
  if (list_length(call.arguments) == 3) return FillTemplate(call, allowed, {code, subject, NamedZone(call, 2)});
  if (truncates) return FillTemplate(call, allowed, {code, subject});

  const bool has_fraction = field == TimeField::kSecond || (field == TimeField::kEpoch && !is_date);
  int scale = 0;
  if (has_fraction) scale = 6;
  if (field == TimeField::kMillisecond) scale = 3;
  const std::string number = std::format("pg_numeric_of_count({}, {})", allowed.sql, scale);
  if (call.result == NUMERICOID) return FillTemplate(call, {.sql = number}, {code, subject});
  // date_part computes fractions in floating point, and may round differently than a conversion of the exact numeric.
  if (has_fraction || field == TimeField::kMillisecond) throw call.Refusal();
  return FillTemplate(call, {.sql = "pg_double_of_text(pg_numeric_text(" + number + "))"}, {code, subject});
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
  return FillTemplate(call, *allowed, {value});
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
    case kZoned:
      return FillTemplate(call, *allowed, {NamedZone(call, 0), Translate(call.Argument(1))});
    case kConcat:
      return OfConcat(call);
    case kPlain:
      break;
  }
  return FillTemplate(call, *allowed, Arguments(call));
}

}  // namespace firn
