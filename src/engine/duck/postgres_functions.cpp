#include "engine/duck/postgres_functions.h"

#include <cmath>
#include <duckdb/function/aggregate_function.hpp>
#include <duckdb/function/function_set.hpp>
#include <duckdb/function/scalar_function.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression.hpp>
#include <limits>

#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"

namespace firn::engine {
namespace {

using duckdb::DataChunk;
using duckdb::ExpressionState;
using duckdb::hugeint_t;
using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using duckdb::ScalarFunction;
using duckdb::Vector;

[[noreturn]] void OutOfRange(const char* message) { ThrowThroughDuck({sqlstate::kNumericOutOfRange, message}); }
[[noreturn]] void DivisionByZero() { ThrowThroughDuck({sqlstate::kDivisionByZero, "division by zero"}); }

template <std::integral T>
T Checked(bool overflowed, const T& result) {
  if (overflowed)
    OutOfRange(sizeof(T) == 2   ? "smallint out of range"
               : sizeof(T) == 4 ? "integer out of range"
                                : "bigint out of range");
  return result;
}

template <std::floating_point T>
T Checked(T result, T a, T b, bool underflowed = false) {
  if (std::isinf(result) && !std::isinf(a) && !std::isinf(b)) OutOfRange("value out of range: overflow");
  if (underflowed) OutOfRange("value out of range: underflow");
  return result;
}

struct Add {
  template <std::integral T>
  static T Apply(T a, T b) {
    T result = 0;
    return Checked(__builtin_add_overflow(a, b, &result), result);
  }
  template <std::floating_point T>
  static T Apply(T a, T b) {
    return Checked(a + b, a, b);
  }
};

struct Subtract {
  template <std::integral T>
  static T Apply(T a, T b) {
    T result = 0;
    return Checked(__builtin_sub_overflow(a, b, &result), result);
  }
  template <std::floating_point T>
  static T Apply(T a, T b) {
    return Checked(a - b, a, b);
  }
};

struct Multiply {
  template <std::integral T>
  static T Apply(T a, T b) {
    T result = 0;
    return Checked(__builtin_mul_overflow(a, b, &result), result);
  }
  template <std::floating_point T>
  static T Apply(T a, T b) {
    return Checked(a * b, a, b, a * b == 0 && a != 0 && b != 0);
  }
};

struct Divide {
  template <std::integral T>
  static T Apply(T a, T b) {
    if (b == 0) DivisionByZero();
    return b == -1 ? Subtract::Apply<T>(0, a) : a / b;
  }
  template <std::floating_point T>
  static T Apply(T a, T b) {
    if (b == 0 && !std::isnan(a)) DivisionByZero();
    return Checked(a / b, a, b, a / b == 0 && a != 0 && !std::isinf(b));
  }
};

struct Modulo {
  template <std::integral T>
  static T Apply(T a, T b) {
    if (b == 0) DivisionByZero();
    return b == -1 ? 0 : a % b;
  }
};

// Without the mark, DuckDB may run a function on values that the query never reaches.
ScalarFunction Fallible(ScalarFunction function) {
  function.SetFallible();
  return function;
}

template <class Operator, class T>
ScalarFunction Binary(const LogicalType& type) {
  return Fallible({{type, type}, type, [](DataChunk& arguments, ExpressionState&, Vector& result) {
                     duckdb::BinaryExecutor::Execute<T, T, T>(arguments.data[0], arguments.data[1], result,
                                                              arguments.size(),
                                                              [](T a, T b) { return Operator::Apply(a, b); });
                   }});
}

template <class Operator>
void RegisterOperator(duckdb::ExtensionLoader& loader, const char* name) {
  duckdb::ScalarFunctionSet overloads(name);
  overloads.AddFunction(Binary<Operator, int32_t>(LogicalTypeId::INTEGER));
  overloads.AddFunction(Binary<Operator, int64_t>(LogicalTypeId::BIGINT));
  if constexpr (!std::is_same_v<Operator, Modulo>) {
    overloads.AddFunction(Binary<Operator, float>(LogicalTypeId::FLOAT));
    overloads.AddFunction(Binary<Operator, double>(LogicalTypeId::DOUBLE));
  }
  loader.RegisterFunction(std::move(overloads));
}

template <class Narrow>
void Narrowed(DataChunk& arguments, ExpressionState& /*state*/, Vector& result) {
  duckdb::UnaryExecutor::Execute<int64_t, int32_t>(arguments.data[0], result, arguments.size(), [](int64_t value) {
    const auto narrow = static_cast<Narrow>(value);
    return Checked(narrow != value, narrow);
  });
}

// A function of a DECIMAL(38, s) of any scale; `Apply` also gets the scale.
template <class Result, Result (*Apply)(hugeint_t, int)>
ScalarFunction OfWideDecimal(const char* name, const LogicalType& result_type) {
  const auto run = [](DataChunk& arguments, ExpressionState&, Vector& result) {
    const int scale = duckdb::DecimalType::GetScale(arguments.data[0].GetType());
    duckdb::UnaryExecutor::Execute<hugeint_t, Result>(arguments.data[0], result, arguments.size(),
                                                      [scale](hugeint_t value) { return Apply(value, scale); });
  };
  const auto bind = [](duckdb::ClientContext&, ScalarFunction& function,
                       duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& arguments) {
    function.arguments[0] =
        LogicalType::DECIMAL(iceberg::kMaxDecimalPrecision, duckdb::DecimalType::GetScale(arguments[0]->return_type));
    return duckdb::unique_ptr<duckdb::FunctionData>();
  };
  return {name, {LogicalTypeId::DECIMAL}, result_type, run, bind};
}

int64_t HighBits(hugeint_t value, int /*scale*/) { return value.upper; }
hugeint_t LowBits(hugeint_t value, int /*scale*/) { return {0, value.lower}; }

int32_t Places(hugeint_t value, int scale) {
  for (Int128 rest = FromHugeint(value); scale > 0 && rest % 10 == 0; rest /= 10) --scale;
  return scale;
}

// Adapts a state with Add, Merge, Result and `count` to DuckDB's aggregate interface.
struct StateAggregate {
  static bool IgnoreNull() { return true; }
  template <class State>
  static void Initialize(State& state) {
    state = State();
  }
  template <class Input, class State, class Self>
  static void Operation(State& state, const Input& value, duckdb::AggregateUnaryInput& /*input*/) {
    state.Add(value);
  }
  template <class Input, class State, class Self>
  static void ConstantOperation(State& state, const Input& value, duckdb::AggregateUnaryInput& /*input*/,
                                duckdb::idx_t count) {
    while (count-- > 0) state.Add(value);
  }
  template <class State, class Self>
  static void Combine(const State& source, State& target, duckdb::AggregateInputData& /*input*/) {
    if (target.count == 0) {
      target = source;
    } else if (source.count > 0) {
      target.Merge(source);
    }
  }
  template <class Result, class State>
  static void Finalize(State& state, Result& result, duckdb::AggregateFinalizeData& data) {
    if (state.count == 0) return data.ReturnNull();
    result = state.Result();
  }
};

// Adds in the type of its input. It starts from -0, which leaves every first value as it is.
template <class T>
struct FloatSum {
  void Add(T value) { Merge({value, 1}); }
  void Merge(const FloatSum& other) { *this = {engine::Add::Apply(sum, other.sum), count + other.count}; }
  T Result() const { return sum; }

  T sum = -0.0;
  int64_t count = 0;
};

// PostgreSQL's average also tracks the squared deviations, and fails when they overflow.
struct FloatAverage {
  void Add(double value) { Merge({value, 0, 1}); }
  void Merge(const FloatAverage& other) {
    if (count > 0 && std::isfinite(sum) && std::isfinite(other.sum)) {
      const auto n = static_cast<double>(count);
      const auto m = static_cast<double>(other.count);
      const double gap = sum / n - other.sum / m;
      deviations = Checked(deviations + other.deviations + gap * gap * (n * m / (n + m)), sum, other.sum);
    }
    sum = engine::Add::Apply(sum, other.sum);
    count += other.count;
  }
  double Result() const { return sum / static_cast<double>(count); }

  double sum = 0;
  double deviations = 0;
  int64_t count = 0;
};

template <class State, class T>
duckdb::AggregateFunction Aggregate(const LogicalType& type) {
  return duckdb::AggregateFunction::UnaryAggregate<State, T, T, StateAggregate>(type, type);
}

}  // namespace

void RegisterPostgresFunctions(duckdb::ExtensionLoader& loader) {
  RegisterOperator<Add>(loader, "pg_add");
  RegisterOperator<Subtract>(loader, "pg_subtract");
  RegisterOperator<Multiply>(loader, "pg_multiply");
  RegisterOperator<Divide>(loader, "pg_divide");
  RegisterOperator<Modulo>(loader, "pg_modulo");
  loader.RegisterFunction(
      Fallible({"pg_smallint", {LogicalTypeId::BIGINT}, LogicalTypeId::INTEGER, Narrowed<int16_t>}));
  loader.RegisterFunction(Fallible({"pg_integer", {LogicalTypeId::BIGINT}, LogicalTypeId::INTEGER, Narrowed<int32_t>}));
  loader.RegisterFunction(OfWideDecimal<int64_t, HighBits>("decimal_high", LogicalTypeId::BIGINT));
  loader.RegisterFunction(OfWideDecimal<hugeint_t, LowBits>("decimal_low", LogicalTypeId::HUGEINT));
  loader.RegisterFunction(OfWideDecimal<int32_t, Places>("decimal_places", LogicalTypeId::INTEGER));

  duckdb::AggregateFunctionSet sum("pg_sum");
  sum.AddFunction(Aggregate<FloatSum<float>, float>(LogicalTypeId::FLOAT));
  sum.AddFunction(Aggregate<FloatSum<double>, double>(LogicalTypeId::DOUBLE));
  loader.RegisterFunction(std::move(sum));
  duckdb::AggregateFunctionSet average("pg_avg");
  average.AddFunction(Aggregate<FloatAverage, double>(LogicalTypeId::DOUBLE));
  loader.RegisterFunction(std::move(average));
}

}  // namespace firn::engine
