// Functions on numerics that DuckDB's DECIMAL cannot compute as PostgreSQL does. Such a numeric is a BLOB, in the form
// that protocol/engine_values.h describes.

#include <cmath>
#include <duckdb/common/vector_operations/binary_executor.hpp>
#include <duckdb/planner/expression.hpp>
#include <format>

#include "common/text.h"
#include "engine/functions/numeric.h"
#include "engine/functions/registry.h"
#include "protocol/engine_values.h"

namespace firn::engine {

template <>
struct Sql<Numeric> : Sql<Blob> {
  static Numeric Read(const Stored& value) { return Numeric::Unpack(Sql<Blob>::Read(value).bytes); }
  static Stored Write(duckdb::Vector& vector, const Numeric& value) { return Sql<Blob>::Write(vector, {value.Pack()}); }
};

namespace {

using Rounding = Numeric::Rounding;

// The fast path: most numerics fit 64 bits, and their sums and products then need no arbitrary-precision arithmetic.
struct SmallNumeric {
  explicit SmallNumeric(Blob packed)
      : scale(Load<int16_t>(packed.bytes.data())), fits(packed.bytes.size() == 10 && scale >= 0) {
    if (fits) unscaled = Load<int64_t>(packed.bytes.data() + sizeof(int16_t));
  }

  int scale;
  bool fits;
  Int128 unscaled = 0;
};

// Valid until the thread's next call.
Blob Packed(Int128 unscaled, int scale) {
  thread_local std::array<char, 18> space;
  return {protocol::PackNumeric(unscaled, scale, space)};
}

Blob Packed(const Numeric& value) {
  thread_local std::string space;
  space = value.Pack();
  return {space};
}

Blob Sum(Blob a, Blob b, int sign) {
  const SmallNumeric x(a);
  const SmallNumeric y(b);
  if (x.fits && y.fits && x.scale == y.scale) return Packed(x.unscaled + sign * y.unscaled, x.scale);
  return Packed(Numeric::Unpack(a.bytes) + (sign < 0 ? -Numeric::Unpack(b.bytes) : Numeric::Unpack(b.bytes)));
}

Blob Product(Blob a, Blob b) {
  const SmallNumeric x(a);
  const SmallNumeric y(b);
  if (x.fits && y.fits && x.scale + y.scale <= protocol::kMaxPackedScale)
    return Packed(x.unscaled * y.unscaled, x.scale + y.scale);
  return Packed(Numeric::Unpack(a.bytes) * Numeric::Unpack(b.bytes));
}

Blob Ratio(Blob a, Blob b) {
  const SmallNumeric x(a);
  const SmallNumeric y(b);
  const auto quick = x.fits && y.fits ? QuickQuotient({x.unscaled, x.scale}, {y.unscaled, y.scale}) : std::nullopt;
  return quick ? Packed(quick->unscaled, quick->scale) : Packed(Numeric::Unpack(a.bytes) / Numeric::Unpack(b.bytes));
}

// floor with a `sign` of 1, and ceil with -1.
Blob Whole(Blob value, int sign) {
  const auto scale = Load<int16_t>(value.bytes.data());
  if (scale != protocol::kNumericAsText)
    return Packed(sign * Floor({sign * protocol::UnpackNumeric(value.bytes), scale}), 0);
  return Packed(Numeric::Unpack(value.bytes).Rounded(0, sign > 0 ? Rounding::kDown : Rounding::kUp));
}

Blob Trimmed(Int128 unscaled, int scale) {
  const auto trim = [&](auto value) {
    for (; scale > 0 && value % 10 == 0; value /= 10) --scale;
    return Packed(value, scale);
  };
  return unscaled == static_cast<int64_t>(unscaled) ? trim(static_cast<int64_t>(unscaled)) : trim(unscaled);
}

// width_bucket. `within()` gives the bucket, from 0, of a value that is between the bounds.
template <class Number>
int32_t Bucket(const Number& value, const Number& first, const Number& last, int32_t count, const auto& within) {
  if (count <= 0) throw Error(sqlstate::kInvalidWidthBucket, "count must be greater than zero");
  if (first == last) throw Error(sqlstate::kInvalidWidthBucket, "lower bound cannot equal upper bound");
  if (first < last ? value < first : value > first) return 0;
  if (first < last ? value < last : value > last) return std::min(within(), count - 1) + 1;
  if (count == INT32_MAX) throw Error(sqlstate::kNumericOutOfRange, "integer out of range");
  return count + 1;
}

void CheckBucketArguments(bool is_value_nan, bool are_bounds_finite) {
  if (is_value_nan || !are_bounds_finite)
    throw Error(sqlstate::kInvalidWidthBucket, "the operand cannot be NaN, and the bounds must be finite");
}

int32_t FloatBucket(double value, double first, double last, int32_t count) {
  CheckBucketArguments(std::isnan(value), std::isfinite(first) && std::isfinite(last));
  return Bucket(value, first, last, count, [&] {
    const double share =
        std::isinf(last - first) ? (value / 2 - first / 2) / (last / 2 - first / 2) : (value - first) / (last - first);
    return static_cast<int32_t>(count * share);
  });
}

int32_t NumericBucket(const Numeric& value, const Numeric& first, const Numeric& last, int32_t count) {
  CheckBucketArguments(value.is_nan(), first.is_finite() && last.is_finite());
  return Bucket(value.Key(), first.Key(), last.Key(), count, [&] {
    const Numeric width = last + -first;
    const Numeric scaled = (value + -first) * Numeric(count);
    const Numeric whole = (scaled + -(scaled % width)) / width;
    return static_cast<int32_t>(whole.Rounded(0, Rounding::kNearest).unscaled());
  });
}

// Returns a DECIMAL's unscaled value, as a BIGINT or a HUGEINT, without copying.
duckdb::ScalarFunction Unscaled() {
  const auto run = [](duckdb::DataChunk& input, duckdb::ExpressionState&, duckdb::Vector& result) {
    result.Reinterpret(input.data[0]);
  };
  duckdb::ScalarFunction unscaled({duckdb::LogicalTypeId::DECIMAL}, duckdb::LogicalTypeId::HUGEINT, run);
  unscaled.SetResolveTypesCallback([](duckdb::ResolveScalarFunctionTypesInput& call) {
    duckdb::BoundScalarFunction& function = call.GetBoundFunction();
    const duckdb::LogicalType& type = call.GetArgumentType(0);
    const bool is_null = type.id() != duckdb::LogicalTypeId::DECIMAL;
    const bool is_wide = is_null || type.InternalType() == duckdb::PhysicalType::INT128;
    // The argument keeps its own width where it can, because DuckDB multiplies each value even in a cast that only
    // widens. Ten digits is the least that DuckDB stores in 64 bits.
    function.GetArguments()[0] =
        is_null ? duckdb::LogicalType::DECIMAL(38, 0)
                : duckdb::LogicalType::DECIMAL(std::max<uint8_t>(duckdb::DecimalType::GetWidth(type), 10),
                                               duckdb::DecimalType::GetScale(type));
    function.SetReturnType(is_wide ? duckdb::LogicalTypeId::HUGEINT : duckdb::LogicalTypeId::BIGINT);
  });
  return unscaled;
}

template <class A, class B>
void MultiplyDigits(duckdb::DataChunk& input, duckdb::ExpressionState& /*state*/, duckdb::Vector& result) {
  duckdb::BinaryExecutor::Execute<typename Sql<A>::Stored, typename Sql<B>::Stored, duckdb::hugeint_t>(
      input.data[0], input.data[1], result, input.size(),
      [](auto a, auto b) { return ToHugeint(Int128{Sql<A>::Read(a)} * Sql<B>::Read(b)); });
}

// Multiplies two DECIMALs whose precisions add up to 38 at most, so the product cannot overflow. DuckDB's own operator
// would need both widened to 128 bits, and would check for overflow.
duckdb::ScalarFunction WideProduct() {
  using enum duckdb::LogicalTypeId;
  duckdb::ScalarFunction product({DECIMAL, DECIMAL}, DECIMAL, nullptr);
  product.SetResolveTypesCallback([](duckdb::ResolveScalarFunctionTypesInput& call) {
    duckdb::BoundScalarFunction& function = call.GetBoundFunction();
    std::array<uint8_t, 2> widths{};
    std::array<uint8_t, 2> scales{};
    for (size_t i = 0; i < 2; ++i) {
      call.GetArgumentType(i).GetDecimalProperties(widths.at(i), scales.at(i));
      function.GetArguments()[i] = duckdb::LogicalType::DECIMAL(std::max<uint8_t>(widths.at(i), 10), scales.at(i));
    }
    function.SetReturnType(
        duckdb::LogicalType::DECIMAL(std::clamp(widths[0] + widths[1], 19, 38), scales[0] + scales[1]));
    if (widths[0] > 18) {
      function.SetFunctionCallback(widths[1] > 18 ? MultiplyDigits<Int128, Int128> : MultiplyDigits<Int128, int64_t>);
    } else {
      function.SetFunctionCallback(widths[1] > 18 ? MultiplyDigits<int64_t, Int128> : MultiplyDigits<int64_t, int64_t>);
    }
  });
  return product;
}

Numeric OfText(std::string_view text) {
  if (auto value = Numeric::Parse(text)) return *std::move(value);
  throw Error(sqlstate::kInvalidText, "invalid input syntax for type numeric: " + Quoted(text));
}

Numeric Fit(const Numeric& value, int32_t precision, int32_t scale) {
  Numeric rounded = value.Rounded(scale, Rounding::kNearest);
  const bool fits = value.is_finite()
                        ? abs(rounded.unscaled()) < pow(Numeric::Digits(10), precision - std::min(scale, 0))
                        : value.is_nan();
  if (!fits) throw Error(sqlstate::kNumericOutOfRange, "numeric field overflow");
  return rounded;
}

// The state of sum and avg. SmallNumeric values are added in one 128-bit sum for each scale, and all others in `rest`.
struct NumericSum {
  void Add(Blob packed) {
    ++count;
    const SmallNumeric value(packed);
    if (value.fits && std::cmp_less(value.scale, by_scale.size())) {
      by_scale.at(value.scale) += value.unscaled;
      scale = std::max(scale, value.scale);
    } else {
      rest = rest + Numeric::Unpack(packed.bytes);
    }
  }

  void Merge(const NumericSum& other) {
    count += other.count;
    rest = rest + other.Value();
  }

  Numeric Value() const {
    Numeric sum = rest;
    for (int i = 0; i <= scale; ++i) sum = sum + Numeric(by_scale.at(i), i);
    return sum;
  }

  int64_t count = 0;
  int scale = 0;
  std::array<Int128, 10> by_scale{};
  Numeric rest;
};

// Sums the unscaled values of DECIMALs, or products of two, where the total may exceed a DECIMAL's 38 digits. What does
// not fit the 128-bit `sum` goes into `carried`.
struct WideDecimalSum {
  void Add(Int128 unscaled, int32_t value_scale) {
    scale = value_scale;
    if (Int128 next = 0; !__builtin_add_overflow(sum, unscaled, &next)) {
      sum = next;
    } else {
      Carry(sum, 1);
      sum = unscaled;
    }
  }

  void Add(Int128 a, Int128 b, int32_t product_scale) {
    Int128 product = 0;
    if (a == static_cast<int64_t>(a) && b == static_cast<int64_t>(b)) {
      product = Int128{static_cast<int64_t>(a)} * static_cast<int64_t>(b);
    } else {
      Carry(a, b);
    }
    Add(product, product_scale);
  }

  [[gnu::noinline]] void Carry(Int128 a, Int128 b) { carried += Numeric::Digits(a) * b; }

  std::optional<Numeric> Value() const { return Numeric(carried + sum, scale); }

  void Merge(const WideDecimalSum& other) {
    carried += other.carried;
    Add(other.sum, other.scale);
  }

  Int128 sum = 0;
  Numeric::Digits carried;
  int scale = 0;
};

struct NumericVarianceState {
  void Add(Blob packed) {
    sum.Add(packed);
    squares.Add(Product(packed, packed));
  }

  void Merge(const NumericVarianceState& other) {
    sum.Merge(other.sum);
    squares.Merge(other.squares);
  }

  NumericSum sum;
  NumericSum squares;
};

// `kLostDegrees` is 0 for the population's variance, and 1 for a sample's.
template <int kLostDegrees, bool kTakesRoot>
std::optional<Numeric> Variance(const NumericVarianceState& state) {
  if (state.sum.count <= kLostDegrees) return std::nullopt;
  const Numeric sum = state.sum.Value();
  const Numeric count(state.sum.count);
  if (!sum.is_finite()) return Numeric::Nan();
  const Numeric spread = count * state.squares.Value() + -(sum * sum);
  if (spread.sign() <= 0) return Numeric();
  const Numeric variance = spread / (count * Numeric(state.sum.count - kLostDegrees));
  return kTakesRoot ? variance.SquareRoot() : variance;
}

}  // namespace

void AddNumerics(Registry& registry) {
  registry.Add("pg_unscaled", Unscaled());
  registry.Add("pg_wide_product", WideProduct());
  registry.Add("pg_numeric", [](int64_t unscaled, int32_t scale) { return Packed(unscaled, scale); });
  registry.Add("pg_numeric", [](Int128 unscaled, int32_t scale) { return Packed(unscaled, scale); });
  registry.Add("pg_numeric_trimmed", [](Int128 unscaled, int32_t scale) { return Trimmed(unscaled, scale); });
  registry.Add("pg_numeric_of_count", [](Int128 count, int32_t scale) {
    return count == kInfiniteCount || count == -kInfiniteCount ? Packed(Numeric::Infinity(count < 0 ? -1 : 1))
                                                               : Packed(count, scale);
  });
  registry.Add("pg_numeric_of_count", [](int64_t count, int32_t scale) {
    return std::abs(count) == protocol::kInfiniteTimestamp ? Packed(Numeric::Infinity(count < 0 ? -1 : 1))
                                                           : Packed(count, scale);
  });
  registry.Add("pg_numeric_of_float", [](double value, int32_t digits) {
    return std::isnan(value) ? Numeric::Nan() : OfText(std::format("{:.{}g}", value, digits));
  });
  registry.AddFallible("pg_numeric_of_text", [](std::string_view text) { return OfText(text); });
  registry.Add("pg_numeric_text", [](const Numeric& value) { return value.Text(); });
  registry.Add("pg_numeric_key", [](const Numeric& value) { return OwnedBlob{value.Key()}; });
  registry.AddFallible("pg_numeric_fit", [](const Numeric& value, int32_t precision, int32_t scale) {
    return Fit(value, precision, scale);
  });

  registry.AddFallible("pg_width_bucket", [](double value, double first, double last, int32_t count) {
    return FloatBucket(value, first, last, count);
  });
  registry.AddFallible("pg_width_bucket", [](const Numeric& value, const Numeric& first, const Numeric& last,
                                             int32_t count) { return NumericBucket(value, first, last, count); });

  // These fail only beyond 131,072 digits.
  registry.Add("pg_add", [](Blob a, Blob b) { return Sum(a, b, 1); });
  registry.Add("pg_subtract", [](Blob a, Blob b) { return Sum(a, b, -1); });
  registry.Add("pg_multiply", [](Blob a, Blob b) { return Product(a, b); });
  registry.AddFallible("pg_divide", [](Blob a, Blob b) { return Ratio(a, b); });
  registry.AddFallible("pg_modulo", [](const Numeric& a, const Numeric& b) { return a % b; });
  registry.Add("pg_negate", [](const Numeric& value) { return -value; });
  registry.Add("pg_abs", [](const Numeric& value) { return value.sign() < 0 ? -value : value; });
  registry.Add("pg_sign", [](const Numeric& value) { return value.is_nan() ? value : Numeric(value.sign()); });
  registry.Add("pg_round",
               [](const Numeric& value, int32_t places) { return value.Rounded(places, Rounding::kNearest); });
  registry.Add("pg_trunc",
               [](const Numeric& value, int32_t places) { return value.Rounded(places, Rounding::kTowardZero); });
  registry.Add("pg_ceil", [](Blob value) { return Whole(value, -1); });
  registry.Add("pg_floor", [](Blob value) { return Whole(value, 1); });

  registry.AddAggregate<NumericSum, [](const NumericSum& total) { return std::optional(total.Value()); }, Blob>(
      "pg_sum");
  registry.AddAggregate<
      NumericSum, [](const NumericSum& total) { return std::optional(total.Value() / Numeric(total.count)); }, Blob>(
      "pg_avg");
  constexpr auto kWideValue = [](const WideDecimalSum& total) { return total.Value(); };
  registry.AddAggregate<WideDecimalSum, kWideValue, Int128, int32_t>("pg_wide_sum");
  registry.AddAggregate<WideDecimalSum, kWideValue, Int128, int64_t, int32_t>("pg_wide_sum");
  registry.AddAggregate<WideDecimalSum, kWideValue, Int128, Int128, int32_t>("pg_wide_sum");
  registry.AddAggregate<NumericVarianceState, Variance<0, false>, Blob>("pg_var_pop");
  registry.AddAggregate<NumericVarianceState, Variance<1, false>, Blob>("pg_var_samp");
  registry.AddAggregate<NumericVarianceState, Variance<0, true>, Blob>("pg_stddev_pop");
  registry.AddAggregate<NumericVarianceState, Variance<1, true>, Blob>("pg_stddev_samp");
}

}  // namespace firn::engine
