#pragma once

#include <duckdb/common/clustered_aggregate.hpp>
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>
#include <duckdb/function/aggregate_function.hpp>
#include <duckdb/function/function_set.hpp>
#include <map>
#include <optional>

#include <duckdb/common/vector/list_vector.hpp>
#include <vector>
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"

namespace duckdb {
class ExtensionLoader;
}

namespace firn::engine {

struct Blob {
  std::string_view bytes;
};

struct OwnedBlob {
  std::string bytes;
};

// PostgreSQL's interval. Iceberg has no such type, so it is stored as a struct of these three fields.
struct Interval {
  int32_t months = 0;
  int32_t days = 0;
  int64_t micros = 0;

  bool operator==(const Interval&) const = default;
};

// Maps a C++ type to its DuckDB type, and converts values to and from `Stored`, which is what a vector holds.
template <class T>
struct Sql {
  using Stored = T;
  static duckdb::LogicalType Type() { return duckdb::Value::CreateValue(T{}).type(); }
  static T Read(Stored value) { return value; }
  static Stored Write(duckdb::Vector& /*vector*/, T value) { return value; }
};

template <>
struct Sql<Int128> {
  using Stored = duckdb::hugeint_t;
  static duckdb::LogicalType Type() { return duckdb::LogicalTypeId::HUGEINT; }
  static Int128 Read(Stored value) { return FromHugeint(value); }
  static Stored Write(duckdb::Vector& /*vector*/, Int128 value) { return ToHugeint(value); }
};

template <>
struct Sql<std::string_view> {
  using Stored = duckdb::string_t;
  static duckdb::LogicalType Type() { return duckdb::LogicalTypeId::VARCHAR; }
  static std::string_view Read(const Stored& value) { return {value.GetData(), value.GetSize()}; }
  static Stored Write(duckdb::Vector& vector, std::string_view value) {
    const Stored text(value.data(), static_cast<uint32_t>(value.size()));
    return text.IsInlined() ? text : duckdb::StringVector::AddStringOrBlob(vector, text);
  }
};

template <>
struct Sql<std::string> : Sql<std::string_view> {};

template <class T>
  requires std::is_same_v<T, Blob> || std::is_same_v<T, OwnedBlob>
struct Sql<T> {
  using Stored = duckdb::string_t;
  static duckdb::LogicalType Type() { return duckdb::LogicalTypeId::BLOB; }
  static Blob Read(const Stored& value) { return {Sql<std::string_view>::Read(value)}; }
  static Stored Write(duckdb::Vector& vector, const T& value) {
    return Sql<std::string_view>::Write(vector, value.bytes);
  }
};

template <>
struct Sql<Interval> {
  static duckdb::LogicalType Type() {
    using enum duckdb::LogicalTypeId;
    return duckdb::LogicalType::STRUCT({{"m0", INTEGER}, {"m1", INTEGER}, {"m2", BIGINT}});
  }
};

template <class T>
struct Sql<std::optional<T>> : Sql<T> {};

// A list as a result.
template <class T>
struct Sql<std::vector<T>> {
  static duckdb::LogicalType Type() { return duckdb::LogicalType::LIST(Sql<T>::Type()); }
};

template <class T>
class Reader {
 public:
  explicit Reader(const duckdb::Vector& vector) { vector.ToUnifiedFormat(format_); }
  bool Has(duckdb::idx_t row) const { return format_.validity.RowIsValid(format_.sel->get_index(row)); }
  T At(duckdb::idx_t row) const {
    return Sql<T>::Read(reinterpret_cast<const typename Sql<T>::Stored*>(format_.data)[format_.sel->get_index(row)]);
  }

 private:
  duckdb::UnifiedVectorFormat format_;
};

template <>
class Reader<Interval> {
 public:
  explicit Reader(const duckdb::Vector& vector) : vector_(vector) { vector_.Flatten(); }
  bool Has(duckdb::idx_t row) const { return !duckdb::FlatVector::IsNull(vector_, row); }
  Interval At(duckdb::idx_t row) const { return {Part<int32_t>(0)[row], Part<int32_t>(1)[row], Part<int64_t>(2)[row]}; }

 private:
  template <class T>
  const T* Part(size_t index) const {
    return duckdb::FlatVector::GetData<T>(duckdb::StructVector::GetEntries(vector_)[index]);
  }

  const duckdb::Vector& vector_;
};

// A list as an argument.
template <class T>
struct ListOf {
  // None for NULL.
  std::optional<T> operator[](size_t index) const {
    return elements.Has(first + index) ? std::optional(elements.At(first + index)) : std::nullopt;
  }

  const Reader<T>& elements;
  size_t first;
  size_t size;
};

template <class T>
struct Sql<ListOf<T>> : Sql<std::vector<T>> {};

template <class T>
class Reader<ListOf<T>> {
 public:
  explicit Reader(const duckdb::Vector& vector) : lists_(vector), elements_(duckdb::ListVector::GetChild(vector)) {}
  bool Has(duckdb::idx_t row) const { return lists_.Has(row); }
  ListOf<T> At(duckdb::idx_t row) const { return {elements_, lists_.At(row).offset, lists_.At(row).length}; }

 private:
  Reader<duckdb::list_entry_t> lists_;
  Reader<T> elements_;
};

template <class T>
void Put(duckdb::Vector& vector, duckdb::idx_t row, const T& value) {
  if constexpr (requires { value.has_value(); }) {
    if (value) {
      Put(vector, row, *value);
    } else {
      duckdb::FlatVector::SetNull(vector, row, true);
    }
  } else if constexpr (std::is_same_v<T, Interval>) {
    auto& parts = duckdb::StructVector::GetEntries(vector);
    Put(parts[0], row, value.months);
    Put(parts[1], row, value.days);
    Put(parts[2], row, value.micros);
  } else if constexpr (requires { value.capacity(); } && !std::is_same_v<T, std::string>) {
    duckdb::idx_t next = duckdb::ListVector::GetListSize(vector);
    duckdb::FlatVector::GetDataMutable<duckdb::list_entry_t>(vector)[row] = {next, value.size()};
    duckdb::ListVector::Reserve(vector, next + value.size());
    for (const auto& element : value) Put(duckdb::ListVector::GetChildMutable(vector), next++, element);
    duckdb::ListVector::SetListSize(vector, next);
  } else {
    duckdb::FlatVector::GetDataMutable<typename Sql<T>::Stored>(vector)[row] = Sql<T>::Write(vector, value);
  }
}

// A function that does what Put does. For numbers it asks the vector for its array only once.
template <class T>
auto WriterOf(duckdb::Vector& vector) {
  if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, Int128>) {
    return
        [values = duckdb::FlatVector::GetDataMutable<T>(vector)](duckdb::idx_t row, T value) { values[row] = value; };
  } else {
    return [&vector](duckdb::idx_t row, const T& value) { Put(vector, row, value); };
  }
}

// The states of our aggregates are on the heap, where they neither count against the budget nor spill. This throws
// Error before they take the process past its ceiling.
void CountNewAggregateState();

// Collects functions with PostgreSQL's results and errors. They may throw Error, and give NULL for a NULL argument.
class Registry {
 public:
  // `function` captures nothing. Its parameter and result types give the SQL types.
  template <class Function>
  void Add(const std::string& name, Function function) {
    Add(name, Vectorized(function, &Function::operator()));
  }

  // For a function that can throw. Unless it is marked so, DuckDB may run it on values that the query never reaches.
  template <class Function>
  void AddFallible(const std::string& name, Function function) {
    duckdb::ScalarFunction vectorized = Vectorized(function, &Function::operator());
    vectorized.SetFallible();
    Add(name, std::move(vectorized));
  }

  void Add(const std::string& name, duckdb::ScalarFunction function) {
    function.SetName(duckdb::Identifier(name));
    scalars_.try_emplace(name, duckdb::Identifier(name)).first->second.AddFunction(std::move(function));
  }

  // A `State` starts empty, and has Add(Arguments...) and Merge(const State&). `Finish` makes an optional result of it.
  template <class State, auto Finish, class... Arguments>
  void AddAggregate(const std::string& name) {
    using Box = Boxed<State>;
    using Result = decltype(Finish(std::declval<const State&>()));
    duckdb::AggregateFunction function(
        duckdb::Identifier(name), {Sql<Arguments>::Type()...}, Sql<Result>::Type(),
        [](duckdb::AggregateStateInput&) { return duckdb::idx_t{sizeof(State*)}; }, Box::Initialize,
        Box::template Update<Arguments...>, Box::Combine, Box::template Finalize<Finish>,
        duckdb::FunctionNullHandling::DEFAULT_NULL_HANDLING, Box::template UpdateRuns<Arguments...>, nullptr,
        Box::Destroy);
    aggregates_.try_emplace(name, duckdb::Identifier(name)).first->second.AddFunction(std::move(function));
  }

  void RegisterAll(duckdb::ExtensionLoader& loader);

 private:
  template <class... Arguments>
  static void WithReaders(const duckdb::Vector* vectors, const auto& work) {
    KeepingErrors([&] {
      [&]<size_t... I>(std::index_sequence<I...>) {
        work(Reader<Arguments>(vectors[I])...);
      }(std::index_sequence_for<Arguments...>());
    });
  }

  // Calls `visit(row, values...)`, or `skip(row)` where an argument is NULL.
  template <class... Arguments>
  static void ForEachRow(const duckdb::Vector* vectors, duckdb::idx_t count, const auto& visit, const auto& skip) {
    WithReaders<Arguments...>(vectors, [&](const Reader<Arguments>&... readers) {
      for (duckdb::idx_t row = 0; row < count; ++row) {
        if ((readers.Has(row) && ...)) {
          visit(row, readers.At(row)...);
        } else {
          skip(row);
        }
      }
    });
  }

  template <class Function, class Result, class... Arguments>
  static duckdb::ScalarFunction Vectorized(Function /*function*/,
                                           Result (Function::* /*signature*/)(Arguments...) const) {
    const auto run = [](duckdb::DataChunk& input, duckdb::ExpressionState&, duckdb::Vector& result) {
      ForEachRow<std::remove_cvref_t<Arguments>...>(
          input.data.data(), input.size(),
          [put = WriterOf<Result>(result)](duckdb::idx_t row, const auto&... values) {
            put(row, Function()(values...));
          },
          [&](duckdb::idx_t row) { duckdb::FlatVector::SetNull(result, row, true); });
    };
    return {{Sql<std::remove_cvref_t<Arguments>>::Type()...}, Sql<Result>::Type(), run};
  }

  // DuckDB moves aggregate states with memcpy, which a C++ object may not survive. So DuckDB's state is only a pointer
  // to ours, and is null until the group's first value.
  template <class State>
  struct Boxed {
    static State*& At(const duckdb::UnifiedVectorFormat& states, duckdb::idx_t row) {
      return *reinterpret_cast<State** const*>(states.data)[states.sel->get_index(row)];
    }

    static State& GetOrCreate(State*& state) {
      if (state == nullptr) {
        CountNewAggregateState();
        state = new State();
      }
      return *state;
    }

    static duckdb::UnifiedVectorFormat Unified(const duckdb::Vector& states) {
      duckdb::UnifiedVectorFormat format;
      states.ToUnifiedFormat(format);
      return format;
    }

    static void Initialize(duckdb::AggregateStateInput& /*input*/, duckdb::data_ptr_t* states, duckdb::idx_t count) {
      for (duckdb::idx_t i = 0; i < count; ++i) *reinterpret_cast<State**>(states[i]) = nullptr;
    }

    template <class... Arguments>
    static void Update(duckdb::Vector* inputs, duckdb::AggregateInputData& /*data*/, duckdb::idx_t /*input_count*/,
                       duckdb::Vector& states, duckdb::idx_t count) {
      const auto format = Unified(states);
      ForEachRow<Arguments...>(
          inputs, count, [&](duckdb::idx_t row, const auto&... values) { GetOrCreate(At(format, row)).Add(values...); },
          [](duckdb::idx_t) {});
    }

    // DuckDB's clustered update, in which a run is the rows of one group. Without this callback, an aggregate with no
    // GROUP BY would go through a hash table.
    template <class... Arguments>
    static void UpdateRuns(duckdb::Vector* inputs, duckdb::AggregateInputData& /*data*/, duckdb::idx_t /*input_count*/,
                           const duckdb::ClusteredAggr& groups, duckdb::idx_t /*count*/) {
      WithReaders<Arguments...>(inputs, [&](const Reader<Arguments>&... readers) {
        for (const auto& run : groups.runs()) {
          State*& state = *reinterpret_cast<State**>(run.state);
          for (duckdb::idx_t i = 0; i < run.count; ++i) {
            const duckdb::idx_t row = run.sel != nullptr ? run.sel[i] : i;
            if ((readers.Has(row) && ...)) GetOrCreate(state).Add(readers.At(row)...);
          }
        }
      });
    }

    static void Combine(duckdb::Vector& sources, duckdb::Vector& targets, duckdb::AggregateInputData& /*data*/,
                        duckdb::idx_t count) {
      const auto from = Unified(sources);
      const auto to = Unified(targets);
      for (duckdb::idx_t row = 0; row < count; ++row) {
        if (At(from, row) == nullptr) continue;
        if (At(to, row) == nullptr) {
          KeepingErrors(CountNewAggregateState);
          At(to, row) = new State(*At(from, row));
        } else {
          KeepingErrors([&] { At(to, row)->Merge(*At(from, row)); });
        }
      }
    }

    template <auto Finish>
    static void Finalize(duckdb::Vector& states, duckdb::AggregateFinalizeInputData& /*data*/, duckdb::Vector& result,
                         duckdb::idx_t count, duckdb::idx_t offset) {
      const auto format = Unified(states);
      for (duckdb::idx_t row = 0; row < count; ++row) {
        const State* state = At(format, row);
        KeepingErrors([&] { Put(result, offset + row, state != nullptr ? Finish(*state) : std::nullopt); });
      }
    }

    static void Destroy(duckdb::Vector& states, duckdb::AggregateInputData& /*data*/, duckdb::idx_t count) {
      const auto format = Unified(states);
      for (duckdb::idx_t row = 0; row < count; ++row) {
        State*& state = At(format, row);
        delete state;
        state = nullptr;
      }
    }
  };

  std::map<std::string, duckdb::ScalarFunctionSet> scalars_;
  std::map<std::string, duckdb::AggregateFunctionSet> aggregates_;
};

// One for each file beside this one. src/postgres/pushdown/allow_list.cpp says which function stands for which.
void AddArithmetic(Registry& registry);
void AddNumerics(Registry& registry);
void AddTimes(Registry& registry);
void AddTexts(Registry& registry);
void AddJsonb(Registry& registry);
void AddCollations(Registry& registry);
void AddTimeTexts(Registry& registry);
void AddStatistics(Registry& registry);
void AddNetworks(Registry& registry);

void RegisterPostgresFunctions(duckdb::ExtensionLoader& loader);

}  // namespace firn::engine
