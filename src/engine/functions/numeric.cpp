#include "engine/functions/numeric.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "common/error.h"
#include "common/text.h"
#include "protocol/engine_values.h"

namespace firn::engine {
namespace {

using Digits = Numeric::Digits;

constexpr int kMaxScale = 16383;
constexpr int kMaxWholeDigits = 131072;
constexpr int kMaxQuotientScale = 1000;
constexpr int kQuotientDigits = 16;

[[noreturn]] void Overflow() { throw Error(sqlstate::kNumericOutOfRange, "value overflows numeric format"); }

// All that fit 128 bits.
constexpr auto kPowersOfTen = [] {
  std::array<Int128, protocol::kMaxPackedScale + 1> powers{};
  for (int i = 0; i < std::ssize(powers); ++i) powers.at(i) = PowerOfTen(i);
  return powers;
}();

Digits TenTo(int exponent) {
  return exponent < std::ssize(kPowersOfTen) ? Digits(kPowersOfTen.at(exponent)) : pow(Digits(10), exponent);
}

// A number's first digit in base 10000, which is how PostgreSQL keeps it, and that digit's place.
struct Lead {
  int weight = 0;
  int digit = 0;
};

// `digits` are those of a number that is not zero.
Lead LeadOf(std::string_view digits, int scale) {
  const int exponent = static_cast<int>(digits.size()) - 1 - scale;
  Lead lead{FloorDiv(exponent, 4)};
  for (int i = 0; i <= FloorMod(exponent, 4); ++i)
    lead.digit = 10 * lead.digit + (i < std::ssize(digits) ? digits[i] - '0' : 0);
  return lead;
}

// PostgreSQL's select_div_scale: at least 16 significant digits, as far as the leading digits tell.
int ScaleOfQuotient(Lead dividend, Lead divisor, int least_scale) {
  const int weight = dividend.weight - divisor.weight - (dividend.digit <= divisor.digit ? 1 : 0);
  return std::min(std::max(kQuotientDigits - 4 * weight, least_scale), kMaxQuotientScale);
}

std::string Magnitude(const Digits& value) {
  const Digits positive = abs(value);
  return positive <= UINT64_MAX ? std::to_string(static_cast<uint64_t>(positive)) : positive.str();
}

Digits Divide(const Digits& dividend, const Digits& divisor, Numeric::Rounding rounding) {
  using enum Numeric::Rounding;
  Digits quotient;
  Digits remainder;
  divide_qr(dividend, divisor, quotient, remainder);
  const int direction = remainder.sign() * divisor.sign();
  bool away_from_zero = false;
  switch (rounding) {
    case kNearest:
      away_from_zero = 2 * abs(remainder) >= abs(divisor);
      break;
    case kTowardZero:
      break;
    case kDown:
      away_from_zero = direction < 0;
      break;
    case kUp:
      away_from_zero = direction > 0;
      break;
  }
  return away_from_zero ? quotient + direction : quotient;
}

std::string_view WithoutSpaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n\r\v\f"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\n\r\v\f") + 1);
}

int TakeSign(std::string_view& text) {
  const int sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  return sign;
}

// Consumes the leading digits of `text`, appends them to `value`, and returns their count. An underscore may stand
// between two digits, or after a base's prefix.
int TakeDigits(std::string_view& text, int base, Digits& value) {
  int count = 0;
  for (int digit = 0; !text.empty(); ++count) {
    const size_t skip = text[0] == '_' && text.size() > 1 && (count > 0 || base != 10) ? 1 : 0;
    if (text[skip] == '-' || std::from_chars(&text[skip], &text[skip] + 1, digit, base).ec != std::errc()) break;
    if (count > kMaxWholeDigits + kMaxScale) Overflow();
    value = value * base + digit;
    text.remove_prefix(skip + 1);
  }
  return count;
}

}  // namespace

std::optional<Digits> ParseInteger(std::string_view text) {
  text = WithoutSpaces(text);
  const int sign = TakeSign(text);
  const char mark = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '0';
  int base = 10;
  if (mark == 'x') base = 16;
  if (mark == 'o') base = 8;
  if (mark == 'b') base = 2;
  if (base != 10) text.remove_prefix(2);
  Digits value;
  return TakeDigits(text, base, value) > 0 && text.empty() ? std::optional(value * sign) : std::nullopt;
}

Numeric Numeric::Nan() {
  Numeric nan;
  nan.kind_ = Kind::kNan;
  return nan;
}

Numeric Numeric::Infinity(int sign) {
  Numeric infinity(sign);
  infinity.kind_ = Kind::kInfinite;
  return infinity;
}

std::optional<Numeric> Numeric::Parse(std::string_view text) {
  if (auto integer = ParseInteger(text)) return Numeric(*std::move(integer)).Checked();
  text = WithoutSpaces(text);
  if (AsciiLower(text) == "nan") return Nan();
  const int sign = TakeSign(text);
  if (AsciiLower(text) == "inf" || AsciiLower(text) == "infinity") return Infinity(sign);
  Digits digits;
  const int whole = TakeDigits(text, 10, digits);
  int decimals = 0;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    decimals = TakeDigits(text, 10, digits);
  }
  Digits exponent;
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    const int exponent_sign = TakeSign(text);
    if (TakeDigits(text, 10, exponent) == 0) return std::nullopt;
    exponent *= exponent_sign;
  }
  if (whole + decimals == 0 || !text.empty()) return std::nullopt;
  if (abs(exponent) > kMaxWholeDigits + kMaxScale || decimals - exponent > kMaxScale) Overflow();
  const Numeric number(digits * sign, decimals - static_cast<int>(exponent));
  const int scale = std::max(number.scale_, 0);
  return Numeric(number.At(scale), scale).Checked();
}

std::string Numeric::Text() const {
  if (is_nan()) return "NaN";
  if (!is_finite()) return sign() < 0 ? "-Infinity" : "Infinity";
  std::string text = Magnitude(unscaled_);
  text.insert(0, std::max<ptrdiff_t>(scale_ + 1 - std::ssize(text), 0), '0');
  if (scale_ > 0) text.insert(text.size() - scale_, ".");
  return sign() < 0 ? "-" + text : text;
}

Numeric Numeric::Unpack(std::string_view bytes) {
  const auto scale = Load<int16_t>(bytes.data());
  return scale == protocol::kNumericAsText ? Parse(bytes.substr(sizeof scale)).value()
                                           : Numeric(protocol::UnpackNumeric(bytes), scale);
}

std::string Numeric::Pack() const {
  if (!is_finite() || scale_ > protocol::kMaxPackedScale || (sign() != 0 && msb(abs(unscaled_)) >= 126)) {
    return LittleEndian(protocol::kNumericAsText) + Text();
  }
  std::array<char, 18> space{};
  return std::string(protocol::PackNumeric(static_cast<Int128>(unscaled_), scale_, space));
}

// The first byte orders -Infinity, negative numbers, zero, positive numbers, Infinity and NaN. Then come the exponent
// and the digits without trailing zeros, both inverted for a negative number.
std::string Numeric::Key() const {
  int rank = is_finite() ? sign() : 2 * sign();
  if (is_nan()) rank = 3;
  std::string key(1, static_cast<char>('c' + rank));
  if (!is_finite() || sign() == 0) return key;
  const std::string digits = Magnitude(unscaled_);
  key += BigEndian(kMaxScale + std::ssize(digits) - scale_, 3);
  key.append(digits, 0, digits.find_last_not_of('0') + 1).push_back(0);
  if (sign() < 0)
    std::transform(key.begin() + 1, key.end(), key.begin() + 1, [](char c) { return static_cast<char>(~c); });
  return key;
}

Digits Numeric::At(int scale) const { return scale == scale_ ? unscaled_ : unscaled_ * TenTo(scale - scale_); }

Numeric Numeric::Checked() && {
  const bool may_overflow = unscaled_.backend().size() * 19 >= kMaxWholeDigits;
  if (may_overflow && abs(unscaled_) >= TenTo(kMaxWholeDigits + scale_)) Overflow();
  return std::move(*this);
}

Numeric Numeric::operator-() const {
  Numeric negated = *this;
  negated.unscaled_ = -unscaled_;
  return negated;
}

Numeric Numeric::operator+(const Numeric& other) const {
  if (is_nan() || other.is_nan() || (!is_finite() && !other.is_finite() && sign() != other.sign())) return Nan();
  if (!is_finite() || !other.is_finite()) return is_finite() ? other : *this;
  const int scale = std::max(scale_, other.scale_);
  return Numeric(At(scale) + other.At(scale), scale).Checked();
}

Numeric Numeric::operator*(const Numeric& other) const {
  if (!is_finite() || !other.is_finite()) return sign() * other.sign() == 0 ? Nan() : Infinity(sign() * other.sign());
  Numeric product(unscaled_ * other.unscaled_, scale_ + other.scale_);
  return (product.scale_ > kMaxScale ? product.Rounded(kMaxScale, Rounding::kNearest) : std::move(product)).Checked();
}

int Numeric::QuotientScale(const Numeric& divisor) const {
  const auto lead = [](const Numeric& number) {
    return number.sign() == 0 ? Lead() : LeadOf(Magnitude(number.unscaled_), number.scale_);
  };
  return ScaleOfQuotient(lead(*this), lead(divisor), std::max(scale_, divisor.scale_));
}

Numeric Numeric::operator/(const Numeric& other) const {
  if (is_nan() || other.is_nan()) return Nan();
  if (!other.is_finite()) return is_finite() ? Numeric() : Nan();
  if (other.sign() == 0) DivisionByZero();
  if (!is_finite()) return Infinity(sign() * other.sign());
  const int scale = QuotientScale(other);
  return Numeric(Divide(unscaled_ * TenTo(scale + other.scale_), other.unscaled_ * TenTo(scale_), Rounding::kNearest),
                 scale)
      .Checked();
}

Numeric Numeric::operator%(const Numeric& other) const {
  if (!is_nan() && other.is_finite() && other.sign() == 0) DivisionByZero();
  if (!is_finite() || other.is_nan()) return Nan();
  if (!other.is_finite()) return *this;
  const int scale = std::max(scale_, other.scale_);
  return Numeric(At(scale) % other.At(scale), scale);
}

Numeric Numeric::Rounded(int decimals, Rounding rounding) const {
  if (!is_finite()) return *this;
  decimals = std::clamp(decimals, -kMaxWholeDigits - 1, kMaxScale);
  if (decimals >= scale_) return Numeric(At(decimals), decimals);
  const Numeric rounded(Divide(unscaled_, TenTo(scale_ - decimals), rounding), decimals);
  return Numeric(rounded.At(std::max(decimals, 0)), std::max(decimals, 0)).Checked();
}

Numeric Numeric::SquareRoot() const {
  return Numeric(sqrt(At(2 * scale_ + 2)), scale_ + 1).Rounded(scale_, Rounding::kNearest);
}

std::optional<ScaledInteger> QuickQuotient(ScaledInteger dividend, ScaledInteger divisor) {
  if (divisor.unscaled == 0) return std::nullopt;
  const auto lead = [](ScaledInteger number) {
    std::array<char, 20> digits{};
    const auto magnitude = static_cast<uint64_t>(number.unscaled < 0 ? -number.unscaled : number.unscaled);
    const char* end = std::to_chars(digits.begin(), digits.end(), magnitude).ptr;
    return magnitude == 0 ? Lead() : LeadOf({digits.cbegin(), end}, number.scale);
  };
  const int scale = ScaleOfQuotient(lead(dividend), lead(divisor), std::max(dividend.scale, divisor.scale));
  const int shift = scale + divisor.scale - dividend.scale;
  Int128 shifted = 0;
  if (std::max(scale, shift) >= std::ssize(kPowersOfTen) ||
      __builtin_mul_overflow(dividend.unscaled, kPowersOfTen.at(shift), &shifted) || shifted >= kPowersOfTen.back() ||
      shifted <= -kPowersOfTen.back()) {
    return std::nullopt;
  }
  const Int128 half = (divisor.unscaled < 0 ? -divisor.unscaled : divisor.unscaled) / 2;
  return {{(shifted + (shifted < 0 ? -half : half)) / divisor.unscaled, scale}};
}

Int128 Floor(ScaledInteger number) { return FloorDiv(number.unscaled, kPowersOfTen.at(number.scale)); }

void DivisionByZero() { throw Error(sqlstate::kDivisionByZero, "division by zero"); }

}  // namespace firn::engine
