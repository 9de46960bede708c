// Expressions: functions of dates and times whose constant arguments decide how they translate.

#include <format>

#include "common/text.h"
#include "postgres/pushdown/expressions.h"
#include "postgres/pushdown/time_formats.h"
#include "postgres/types/locale_tables.h"

extern "C" {
#include "utils/datetime.h"
}

namespace firn {
namespace {

using iceberg::Kind;
using protocol::TimeField;
using Use = ParameterSpec::Use;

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

bool IsOfInterval(TimeField field) {
  using enum TimeField;
  return field == kYear || field == kMonth || field == kDay || field == kHour || field == kMinute || field == kEpoch;
}

// Whether the field of an infinite time is infinite, rather than NULL.
bool MayBeInfinite(TimeField field) {
  using enum TimeField;
  return field == kYear || field == kDecade || field == kCentury || field == kMillennium || field == kIsoYear ||
         field == kEpoch;
}

// The units that are worth pruning by.
std::optional<TimeStep> TruncationTo(TimeField field) {
  using enum TimeField;
  static const std::map<TimeField, const char*> units = {{kSecond, "second"}, {kMinute, "minute"},  {kHour, "hour"},
                                                         {kDay, "day"},       {kWeek, "week"},      {kMonth, "month"},
                                                         {kYear, "year"},     {kQuarter, "quarter"}};
  return units.contains(field) ? std::optional(TimeStep{TimeStep::Kind::kTruncate, units.at(field)}) : std::nullopt;
}

// Notes that `result` is what `local_step` makes of the local time of `subject`, if there is such a step. An instant
// becomes a local time, and a local time an instant, by `zone`.
Operand Derived(Operand result, const Operand& subject, const std::optional<TimeStep>& local_step,
                const std::string& zone) {
  result.derived = DerivationOf(subject);
  if (!result.derived) return result;
  TimeSteps& steps = result.derived->steps;
  if (subject.base_type == TIMESTAMPTZOID) steps.push_back({TimeStep::Kind::kToLocal, zone});
  if (local_step) steps.push_back(*local_step);
  if (result.base_type == TIMESTAMPTZOID) steps.push_back({TimeStep::Kind::kFromLocal, zone});
  return result;
}

}  // namespace

std::string Expressions::SessionZone() {
  return query_.Parameter(&Pg(makeNullConst, Oid{TEXTOID}, -1, Oid{InvalidOid})->xpr, {{Kind::kBinary}, Use::kZone});
}

Operand Expressions::NamedZone(const Call& call, int index) {
  if (!ZoneTable(ToServerText(TextOf(call.Constant(index))))) throw NotPushable{"this time zone"};
  return Operand::Of(query_.Parameter(call.Argument(index), {{Kind::kBinary}, Use::kZone}), BYTEAOID);
}

// `count` is the template for the field as an integer, in which seconds are microseconds.
Operand Expressions::OfExtract(const Call& call, TimeField field, const Operand& subject, const std::string& count) {
  const bool is_epoch = field == TimeField::kEpoch;
  const bool is_interval = subject.base_type == INTERVALOID;
  int scale = field == TimeField::kSecond || (is_epoch && subject.base_type != DATEOID) ? 6 : 0;
  if (field == TimeField::kMillisecond) scale = 3;
  const auto fill = [&](const std::string& sql) {
    return FillTemplate(call, {.sql = sql}, {Operand::Of(std::to_string(static_cast<int>(field)), INT4OID), subject});
  };
  if (is_interval && is_epoch)
    return fill(call.result == NUMERICOID ? "pg_numeric_of_count(pg_interval_epoch(@1), 6)"
                                          : "pg_interval_float_epoch(@1)");
  if (call.result != NUMERICOID) return fill(std::format("pg_float_of_count({}, {}, {})", count, scale, is_epoch));
  // A DECIMAL is much quicker to group and compare than a BLOB, but has no infinities. Nor has a stored time.
  if (scale > 0 || is_epoch || is_interval || (MayBeInfinite(field) && !subject.is_stored))
    return fill(std::format("pg_numeric_of_count({}, {})", count, scale));
  constexpr int kDigits = 9;
  const Operand number = fill(CastTo(count, {Kind::kDecimal, kDigits, 0}));
  return Operand::Decimal(number.sql, kDigits, 0, number.can_fail);
}

Operand Expressions::OfTimeField(const Call& call, const Allowed& allowed) {
  const auto field = FieldNamed(TextOf(call.Constant(0)));
  const Operand subject = Translate(call.Argument(1));
  const bool truncates = call.result == subject.base_type;
  if (!field || (truncates && IsOnlyExtracted(*field)) || (subject.base_type == DATEOID && IsClockField(*field)) ||
      (subject.base_type == INTERVALOID && !IsOfInterval(*field)))
    throw call.Refusal();
  if (!truncates) {
    const Operand number = OfExtract(call, *field, subject, allowed.sql);
    return field == TimeField::kYear ? Derived(number, subject, TimeStep{TimeStep::Kind::kYear}, "") : number;
  }
  std::vector<Operand> arguments = {Operand::Of(std::to_string(static_cast<int>(*field)), INT4OID), subject};
  const bool names_zone = list_length(call.arguments) == 3;
  if (names_zone) arguments.push_back(NamedZone(call, 2));
  const Operand start = FillTemplate(call, allowed, arguments);
  const std::optional<TimeStep> step = TruncationTo(*field);
  return step ? Derived(start, subject, step, names_zone ? TextOf(call.Constant(2)) : "") : start;
}

Operand Expressions::OfTimeCast(const Call& call, const Allowed& allowed) {
  const bool names_zone = list_length(call.arguments) == 2;
  std::vector<Operand> arguments;
  if (names_zone) arguments.push_back(NamedZone(call, 0));
  arguments.push_back(Translate(call.Argument(names_zone ? 1 : 0)));
  return Derived(FillTemplate(call, allowed, arguments), arguments.back(),
                 call.result == DATEOID ? TruncationTo(TimeField::kDay) : std::nullopt,
                 names_zone ? TextOf(call.Constant(0)) : "");
}

Operand Expressions::OfTimeFormat(const Call& call, const Allowed& allowed) {
  const std::optional<std::string> parts = TranslateTimeFormat(TextOf(call.Constant(1)));
  if (!parts || GetDatabaseEncoding() != PG_UTF8) throw NotPushable{call.Refusal().reason + " with this format"};
  return FillTemplate(call, allowed, {Translate(call.Argument(0)), OfConstant(*parts, BYTEAOID)});
}

}  // namespace firn
