#include <algorithm>
#include <format>

#include "common/text.h"
#include "postgres/files/convert.h"
#include "postgres/files/spellings.h"
#include "postgres/types/codec.h"

namespace firn {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Returns nothing for a spelling that PostgreSQL may still know, such as NaN or 0x1F. Throws Error for a comma or a
// point that does not fit `decimal`.
std::optional<Number> ReadNumber(std::string_view text, std::optional<char> decimal) {
  const bool has_comma = text.find(',') != kNone;
  if (decimal || !has_comma) {
    if (auto number = ParseNumber(text, decimal.value_or('.'))) return number;
  }
  if (!has_comma && (decimal != ',' || text.find('.') == kNone)) return std::nullopt;
  throw Error(sqlstate::kInvalidText, (decimal ? "invalid number " : "invalid or ambiguous number ") + Quoted(text),
              decimal ? std::format("The decimal mark is a {} here.", decimal == ',' ? "comma" : "point") : "",
              "Correct it, or give the option decimal as '.' or ','.");
}

// The number as numeric_in reads it, printed with no exponent and no zeros at the end of its decimals.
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
  // A scale may be negative: 12300 needs only -2.
  const int needed_scale = number.decimals > 0 ? number.decimals : number.significant_digits - number.whole_digits;
  return needed_scale <= NumericScale(target.typmod);
}

}  // namespace

std::string ConvertNumber(std::string_view text, const TargetType& target, std::optional<char> decimal) {
  std::optional<Number> number = ReadNumber(text, decimal);
  if (!number && !target.is_integer()) number = ParseNumber(Normalized(text).value_or(""), '.');
  if (!number) return std::string(text);
  if (!Holds(target, *number)) target.RefuseInexact(text);
  return target.is_integer() && !number->is_integer ? Normalized(number->plain).value_or(number->plain) : number->plain;
}

// cash_in skips lc_monetary's thousands separator wherever it stands, so it would read 1,5 as 15. It also rounds.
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
  while (true) {
    size_t start = text.find_first_of(kDecimalDigits);
    if (start == kNone) break;
    const std::string_view before = text.substr(0, start);
    if (before == "," || before.ends_with(" ,") || before.ends_with("-,")) --start;  // As in ",5".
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
