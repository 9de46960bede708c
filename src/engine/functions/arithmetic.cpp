// Integers and floats, with their casts and aggregates.

#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdlib>

#include "common/text.h"
#include "engine/functions/numeric.h"
#include "engine/functions/registry.h"

namespace firn::engine {
namespace {

[[noreturn]] void OutOfRange(const char* message) { throw Error(sqlstate::kNumericOutOfRange, message); }

template <std::integral T>
const char* IntegerTypeName() {
  if (sizeof(T) == 2) return "smallint";
  return sizeof(T) == 4 ? "integer" : "bigint";
}

template <std::integral T>
[[noreturn]] void IntegerOutOfRange() {
  throw Error(sqlstate::kNumericOutOfRange, std::string(IntegerTypeName<T>()) + " out of range");
}

template <std::integral T>
T Checked(bool overflowed, const T& result) {
  if (overflowed) IntegerOutOfRange<T>();
  return result;
}

template <std::floating_point T>
T Checked(T result, T a, T b, bool underflowed = false) {
  if (std::isinf(result) && !std::isinf(a) && !std::isinf(b)) OutOfRange("value out of range: overflow");
  if (underflowed) OutOfRange("value out of range: underflow");
  return result;
}

template <class T>
void AddIntegerOperators(Registry& registry) {
  static constexpr auto kSubtract = [](T a, T b) {
    T difference = 0;
    const bool overflowed = __builtin_sub_overflow(a, b, &difference);
    return Checked(overflowed, difference);
  };
  registry.AddFallible("pg_add", [](T a, T b) {
    T sum = 0;
    const bool overflowed = __builtin_add_overflow(a, b, &sum);
    return Checked(overflowed, sum);
  });
  registry.AddFallible("pg_subtract", kSubtract);
  registry.AddFallible("pg_multiply", [](T a, T b) {
    T product = 0;
    const bool overflowed = __builtin_mul_overflow(a, b, &product);
    return Checked(overflowed, product);
  });
  registry.AddFallible("pg_divide", [](T a, T b) -> T {
    if (b == 0) DivisionByZero();
    return b == -1 ? kSubtract(0, a) : a / b;
  });
  registry.AddFallible("pg_modulo", [](T a, T b) -> T {
    if (b == 0) DivisionByZero();
    return b == -1 ? 0 : a % b;
  });
  registry.AddFallible("pg_abs", [](T a) { return a < 0 ? kSubtract(0, a) : a; });
  registry.AddFallible("pg_negate", [](T a) { return kSubtract(0, a); });
}

template <class T>
void AddFloatOperators(Registry& registry) {
  registry.AddFallible("pg_add", [](T a, T b) { return Checked(a + b, a, b); });
  registry.AddFallible("pg_subtract", [](T a, T b) { return Checked(a - b, a, b); });
  registry.AddFallible("pg_multiply", [](T a, T b) { return Checked(a * b, a, b, a * b == 0 && a != 0 && b != 0); });
  registry.AddFallible("pg_divide", [](T a, T b) {
    if (b == 0 && !std::isnan(a)) DivisionByZero();
    return Checked(a / b, a, b, a / b == 0 && a != 0 && !std::isinf(b));
  });
  registry.Add("pg_abs", [](T a) { return std::abs(a); });
  registry.Add("pg_negate", [](T a) { return -a; });
}

[[noreturn]] void InvalidText(const char* type, std::string_view text) {
  throw Error(sqlstate::kInvalidText, std::string("invalid input syntax for type ") + type + ": " + Quoted(text));
}

// Casts to the integer type `Narrow`. The result has the type `Held`, since Iceberg stores a smallint in 32 bits.
template <class Narrow, class Held>
void AddIntegerCasts(Registry& registry, const std::string& name) {
  using Limits = std::numeric_limits<Narrow>;
  static constexpr auto kFit = [](const auto& value) -> Held {
    return Checked(value < Limits::min() || value > Limits::max(), static_cast<Narrow>(value));
  };
  registry.AddFallible(name, [](int64_t value) { return kFit(value); });
  registry.AddFallible(name + "_of_float", [](double value) -> Held {
    const double whole = std::rint(value);
    const bool fits = whole >= static_cast<double>(Limits::min()) && whole < -static_cast<double>(Limits::min());
    return Checked(!fits, static_cast<Narrow>(fits ? whole : 0));
  });
  registry.AddFallible(name + "_of_numeric", [](Blob packed) {
    const Numeric value = Numeric::Unpack(packed.bytes);
    if (!value.is_finite()) {
      const char* type = IntegerTypeName<Narrow>();
      throw Error(sqlstate::kFeatureNotSupported,
                  std::string("cannot convert ") + (value.is_nan() ? "NaN" : "infinity") + " to " + type);
    }
    return kFit(value.Rounded(0, Numeric::Rounding::kNearest).unscaled());
  });
  registry.AddFallible(name + "_of_text", [](std::string_view text) {
    Narrow plain = 0;
    if (const auto [end, error] = std::from_chars(text.begin(), text.end(), plain);
        error == std::errc() && end == text.end())
      return kFit(Int128{plain});
    // PostgreSQL reports "out of range" for too many digits before it notices invalid characters after them.
    const size_t sign = std::min(text.find_first_not_of(" +-"), text.size());
    const auto start = ParseInteger(text.substr(0, text.find_first_not_of("0123456789", sign)));
    if (start && abs(*start) / 10 > Limits::max() / 10) kFit(*start);
    const auto value = ParseInteger(text);
    if (!value) InvalidText(IntegerTypeName<Narrow>(), text);
    return kFit(*value);
  });
}

template <class T>
T ParseFloat(std::string_view text) {
  const char* type = sizeof(T) == 4 ? "real" : "double precision";
  const std::string copy(text);
  char* end = nullptr;
  errno = 0;
  const T value = sizeof(T) == 4 ? std::strtof(copy.c_str(), &end) : static_cast<T>(std::strtod(copy.c_str(), &end));
  if (errno == ERANGE && (value == 0 || std::isinf(value)))
    throw Error(sqlstate::kNumericOutOfRange, Quoted(text) + " is out of range for type " + type);
  if (end == copy.c_str() || copy.find_first_not_of(" \t\n\r\v\f", end - copy.c_str()) != std::string::npos)
    InvalidText(type, text);
  return value;
}

double Logarithm(double value, double result) {
  if (value == 0) throw Error(sqlstate::kInvalidLogarithm, "cannot take logarithm of zero");
  if (value < 0) throw Error(sqlstate::kInvalidLogarithm, "cannot take logarithm of a negative number");
  return result;
}

double Power(double base, double exponent) {
  const bool has_nan = std::isnan(base) || std::isnan(exponent);
  if (base == 0 && exponent < 0) throw Error(sqlstate::kInvalidPower, "zero raised to a negative power is undefined");
  if (!has_nan && base < 0 && std::floor(exponent) != exponent)
    throw Error(sqlstate::kInvalidPower, "a negative number raised to a non-integer power yields a complex result");
  const double result = std::pow(base, exponent);
  return Checked(result, base, exponent, result == 0 && base != 0 && std::isfinite(base) && std::isfinite(exponent));
}

void AddFloatFunctions(Registry& registry) {
  registry.AddFallible("pg_real", [](double value) {
    const auto narrow = static_cast<float>(value);
    return static_cast<float>(Checked<double>(narrow, value, 0, narrow == 0 && value != 0));
  });
  registry.AddFallible("pg_real_of_text", [](std::string_view text) { return ParseFloat<float>(text); });
  registry.AddFallible("pg_double_of_text", [](std::string_view text) { return ParseFloat<double>(text); });
  registry.Add("pg_round", [](double value) { return std::rint(value); });
  registry.Add("pg_sign", [](double value) {
    if (value > 0) return 1.0;
    return value < 0 ? -1.0 : 0.0;
  });
  registry.AddFallible("pg_sqrt", [](double value) {
    if (value < 0) throw Error(sqlstate::kInvalidPower, "cannot take square root of a negative number");
    return std::sqrt(value);
  });
  registry.AddFallible("pg_exp", [](double value) {
    return Checked(std::exp(value), value, 0.0, std::exp(value) == 0 && std::isfinite(value));
  });
  registry.AddFallible("pg_ln", [](double value) { return Logarithm(value, std::log(value)); });
  registry.AddFallible("pg_log10", [](double value) { return Logarithm(value, std::log10(value)); });
  registry.AddFallible("pg_power", [](double base, double exponent) { return Power(base, exponent); });
}

// The sum starts from -0, because -0 + x is x for every x, whereas 0 + -0 is 0.
template <class T>
struct FloatSum {
  void Add(T value) { sum = Checked(sum + value, sum, value); }
  void Merge(const FloatSum& other) { Add(other.sum); }

  T sum = -0.0;
};

// The Youngs-Cramer algorithm, step for step as in PostgreSQL's float8_accum, so that the last digits agree. `count`,
// `sum` and `squares` are its N, Sx and Sxx.
struct VarianceState {
  // Returns the new value's distance from the mean, times the count. `is_bivariate` selects the order of operations of
  // float8_regr_accum, which rounds differently.
  double Step(double value, bool is_bivariate) {
    const double earlier = sum;
    sum += value;
    count += 1;
    const double distance = value * count - sum;
    const double pairs = count * (count - 1);
    if (count > 1) squares += is_bivariate ? distance * distance * (1 / pairs) : distance * distance / pairs;
    Checked(std::isinf(sum) ? sum : squares, earlier, value);
    if (!std::isfinite(sum) || std::isinf(squares)) squares = NAN;
    return distance;
  }

  void Add(double value) { Step(value, /*is_bivariate=*/false); }
  double MeanDifference(const VarianceState& other) const { return sum / count - other.sum / other.count; }

  void Merge(const VarianceState& other) {
    const double added = count * other.count * MeanDifference(other) * MeanDifference(other) / (count + other.count);
    squares = Checked(squares + other.squares + added, squares, other.squares);
    sum = Checked(sum + other.sum, sum, other.sum);
    count += other.count;
  }

  double count = 0;
  double sum = 0;
  double squares = 0;
};

// As PostgreSQL's float8_regr_accum. `products` is its Sxy.
struct CovarianceState {
  void Add(double y_value, double x_value) {
    const double product = x.Step(x_value, /*is_bivariate=*/true) * y.Step(y_value, /*is_bivariate=*/true);
    if (x.count > 1) products += product * (1 / (x.count * (x.count - 1)));
    if (!std::isfinite(x.sum) || !std::isfinite(y.sum)) products = NAN;
  }

  void Merge(const CovarianceState& other) {
    products += other.products + x.count * other.x.count * x.MeanDifference(other.x) * y.MeanDifference(other.y) /
                                     (x.count + other.x.count);
    x.Merge(other.x);
    y.Merge(other.y);
  }

  VarianceState x;
  VarianceState y;
  double products = 0;
};

template <int kLostDegrees>
std::optional<double> PerDegreeOfFreedom(double total, double count) {
  return count > kLostDegrees ? std::optional(total / (count - kLostDegrees)) : std::nullopt;
}

template <int kLostDegrees>
void AddStatistics(Registry& registry, const std::string& suffix) {
  const std::string variance = "pg_var" + suffix;
  const std::string covariance = "pg_covar" + suffix;
  registry.AddAggregate<VarianceState,
                        [](const VarianceState& s) { return PerDegreeOfFreedom<kLostDegrees>(s.squares, s.count); },
                        double>(variance);
  registry.AddAggregate<
      CovarianceState, [](const CovarianceState& s) { return PerDegreeOfFreedom<kLostDegrees>(s.products, s.x.count); },
      double, double>(covariance);
}

std::optional<double> Correlation(const CovarianceState& s) {
  return s.x.squares == 0 || s.y.squares == 0 ? std::nullopt
                                              : std::optional(s.products / std::sqrt(s.x.squares * s.y.squares));
}

}  // namespace

void AddArithmetic(Registry& registry) {
  AddIntegerOperators<int32_t>(registry);
  AddIntegerOperators<int64_t>(registry);
  AddFloatOperators<float>(registry);
  AddFloatOperators<double>(registry);
  AddIntegerCasts<int16_t, int32_t>(registry, "pg_smallint");
  AddIntegerCasts<int32_t, int32_t>(registry, "pg_integer");
  AddIntegerCasts<int64_t, int64_t>(registry, "pg_bigint");
  AddFloatFunctions(registry);

  static constexpr auto kSum = [](const auto& state) { return std::optional(state.sum); };
  registry.AddAggregate<FloatSum<float>, kSum, float>("pg_sum");
  registry.AddAggregate<FloatSum<double>, kSum, double>("pg_sum");
  registry.AddAggregate<VarianceState, [](const VarianceState& s) { return PerDegreeOfFreedom<0>(s.sum, s.count); },
                        double>("pg_avg");
  AddStatistics<0>(registry, "_pop");
  AddStatistics<1>(registry, "_samp");
  registry.AddAggregate<CovarianceState, Correlation, double, double>("pg_corr");
}

}  // namespace firn::engine
