#pragma once

#include <boost/multiprecision/cpp_int.hpp>
#include <compare>
#include <optional>
#include <string>

#include "common/numbers.h"

namespace firn::engine {

// PostgreSQL's numeric: arbitrary precision, a display scale, NaN and the infinities. Throws Error.
class Numeric {
 public:
  using Digits = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;
  enum class Rounding : uint8_t { kNearest, kTowardZero, kDown, kUp };

  Numeric() = default;
  explicit Numeric(Digits unscaled, int scale = 0) : unscaled_(std::move(unscaled)), scale_(scale) {}
  static Numeric Nan();
  static Numeric Infinity(int sign);

  // None for what numeric's input function would not take.
  static std::optional<Numeric> Parse(std::string_view text);
  std::string Text() const;

  // To and from the form in protocol/engine_values.h.
  static Numeric Unpack(std::string_view bytes);
  std::string Pack() const;

  // A sort key: comparing the bytes of two keys compares the values, whatever their display scales.
  std::string Key() const;

  bool is_finite() const { return kind_ == Kind::kFinite; }
  bool is_nan() const { return kind_ == Kind::kNan; }
  int sign() const { return unscaled_.sign(); }
  const Digits& unscaled() const { return unscaled_; }

  Numeric operator-() const;
  Numeric operator+(const Numeric& other) const;
  Numeric operator*(const Numeric& other) const;
  Numeric operator/(const Numeric& other) const;
  Numeric operator%(const Numeric& other) const;

  // To `decimals` places, which may be negative.
  Numeric Rounded(int decimals, Rounding rounding) const;
  // Rounded to this value's own scale.
  Numeric SquareRoot() const;

 private:
  enum class Kind : uint8_t { kFinite, kInfinite, kNan };

  // The unscaled value at `scale`, which is at least this value's own.
  Digits At(int scale) const;
  int QuotientScale(const Numeric& divisor) const;
  Numeric Checked() &&;

  Digits unscaled_;  // For an infinity, its sign.
  int scale_ = 0;
  Kind kind_ = Kind::kFinite;
};

// A finite numeric whose digits fit 128 bits, with a scale of 38 at most.
struct ScaledInteger {
  Int128 unscaled = 0;
  int scale = 0;
};

// As Numeric's division, of numbers whose digits fit 64 bits. None if that needs more than 128, or fails.
std::optional<ScaledInteger> QuickQuotient(ScaledInteger dividend, ScaledInteger divisor);
Int128 Floor(ScaledInteger number);

// The digits of an integer as PostgreSQL reads them: with a sign, underscores, 0x, 0o or 0b, and spaces around.
std::optional<Numeric::Digits> ParseInteger(std::string_view text);

[[noreturn]] void DivisionByZero();

// Stands for infinity where a function returns a 128-bit number, as an interval's epoch does. Negated, for -infinity.
inline constexpr Int128 kInfiniteCount = Int128{1} << 126;

}  // namespace firn::engine
