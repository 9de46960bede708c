#include <algorithm>
#include <format>

#include "common/text.h"
#include "postgres/files/convert.h"
#include "postgres/files/spellings.h"
#include "postgres/types/codec.h"

namespace firn {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Nothing for a spelling that only PostgreSQL may know.
std::optional<Number> ReadNumber(std::string_view text, std::optional<char> decimal) {
  const bool has_comma = text.find(',') != kNone;
  if (auto number = decimal || !has_comma ? ParseNumber(text, decimal.value_or('.')) : std::nullopt) return number;
  if (!has_comma && (decimal != ',' || text.find('.') == kNone)) return std::nullopt;
  throw Error(sqlstate::kInvalidText, (decimal ? "invalid number " : "invalid or ambiguous number ") + Quoted(text),
              decimal ? std::format("The decimal mark is a {} here.", decimal == ',' ? "comma" : "point") : "",
              "Correct it, or give the option decimal as '.' or ','.");
}

// With no exponent and no zeros at the end of its decimals.
std::optional<std::string> Normalized(std::string_view text) {
  const std::optional<Datum> value = TryInput(numeric_in, text);
  if (!value) return std::nullopt;
  return Pg([&] { return numeric_normalize(DatumGetNumeric(*value)); });
}

bool Holds(const TargetType& target, const Number& number) {
  if (target.base_type == FLOAT4OID) return FitsFloat(number);
  if (target.base_type == FLOAT8OID) return FitsDouble(number);
  if (target.is_integer()) return number.decimals == 0;
  if (target.typmod < 0 || number.significant_digits == 0) return true;
  const int scale = NumericScale(target.typmod);
  return (number.decimals > 0 ? number.decimals : number.significant_digits - number.whole_digits) <= scale;
}

}  // namespace

std::string ConvertNumber(std::string_view text, const TargetType& target, std::optional<char> decimal) {
  std::optional<Number> number = ReadNumber(text, decimal);
  if (!number && !target.is_integer()) number = ParseNumber(Normalized(text).value_or(""), '.');
  if (!number) return std::string(text);
  if (!Holds(target, *number)) target.RefuseInexact(text);
  return target.is_integer() && !number->is_integer ? Normalized(number->plain).value_or(number->plain) : number->plain;
}

// The input function skips every mark between thousands, wherever it stands, and rounds.
std::string ConvertMoney(std::string_view text, const TargetType& target, std::optional<char> decimal) {
  size_t start = text.find_first_of(kDecimalDigits);
  if (start == kNone) return std::string(text);
  if (start > 0 && (text[start - 1] == '.' || text[start - 1] == ',')) --start;
  const std::string_view amount = text.substr(start, text.find_last_of(kDecimalDigits) + 1 - start);
  const lconv* locale = Pg(PGLC_localeconv);
  const char own_mark = locale->mon_decimal_point[0] == ',' ? ',' : '.';
  const int own_decimals = locale->frac_digits >= 0 && locale->frac_digits <= 10 ? locale->frac_digits : 2;
  const bool has_symbol = text.find_first_not_of("0123456789.,+-") != kNone;
  const std::optional<Number> number = ReadNumber(amount, has_symbol ? decimal.value_or(own_mark) : decimal);
  if (!number) return std::string(text);
  if (number->decimals > own_decimals) target.RefuseInexact(text);
  std::string plain = Normalized(number->plain).value_or(number->plain);
  std::ranges::replace(plain, '.', own_mark);
  return std::string(text).replace(start, amount.size(), plain);
}

std::string WithPlainNumbers(std::string_view text, std::optional<char> decimal) {
  std::string plain;
  for (size_t start = 0; (start = text.find_first_of(kDecimalDigits)) != kNone;) {
    const std::string_view before = text.substr(0, start);
    if (before == "," || before.ends_with(" ,") || before.ends_with("-,")) --start;
    plain += text.substr(0, start);
    text.remove_prefix(start);
    std::string number(text.substr(0, text.find_first_not_of("0123456789.,")));
    number.resize(number.find_last_of(kDecimalDigits) + 1);
    text.remove_prefix(number.size());
    if (plain.ends_with(':')) {  // Seconds have no thousands.
      std::ranges::replace(number, ',', '.');
    } else if (const auto read = ReadNumber(number, decimal)) {
      number = read->plain;
    }
    plain += number;
  }
  return plain.append(text);
}

}  // namespace firn
