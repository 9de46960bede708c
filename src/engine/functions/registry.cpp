#include "engine/functions/registry.h"

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression.hpp>

#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

// Takes a scalar subquery's rows as a list, and fails if there are several. DuckDB's own check would also fail for
// outer rows that never evaluate the subquery, such as those in another branch of a CASE.
duckdb::ScalarFunction AtMostOne() {
  const auto run = [](duckdb::DataChunk& input, duckdb::ExpressionState&, duckdb::Vector& result) {
    input.Flatten();
    const auto* lists = duckdb::FlatVector::GetData<duckdb::list_entry_t>(input.data[0]);
    for (duckdb::idx_t row = 0; row < input.size(); ++row) {
      if (duckdb::FlatVector::IsNull(input.data[0], row) || lists[row].length <= 1) continue;
      ThrowThroughDuck(
          {sqlstate::kCardinalityViolation, "more than one row returned by a subquery used as an expression"});
    }
    result.Reference(input.data[0]);
  };
  duckdb::ScalarFunction function({duckdb::LogicalTypeId::ANY}, duckdb::LogicalTypeId::ANY, run);
  function.SetResolveTypesCallback([](duckdb::ResolveScalarFunctionTypesInput& call) {
    call.GetBoundFunction().SetReturnType(call.GetArgumentType(0));
  });
  function.SetFallible();
  return function;
}

// DuckDB takes the constants 0 and -0 for the same expression. This function is volatile, so it is never folded to one.
duckdb::ScalarFunction NegativeZero() {
  const auto run = [](duckdb::DataChunk& input, duckdb::ExpressionState&, duckdb::Vector& result) {
    result.Reference(duckdb::Value::DOUBLE(-0.0), duckdb::count_t(input.size()));
  };
  duckdb::ScalarFunction function({}, duckdb::LogicalTypeId::DOUBLE, run);
  function.SetVolatile();
  return function;
}

}  // namespace

void CountNewAggregateState() {
  constexpr size_t kStatesPerCheck = 16384;
  constexpr size_t kBytesPerState = 256;  // About that of a sum. A variance takes more.
  thread_local size_t count = 0;
  ++count;
  if (count % kStatesPerCheck == 0) CheckMayAllocate(kStatesPerCheck * kBytesPerState);
}

void Registry::RegisterAll(duckdb::ExtensionLoader& loader) {
  for (auto& [name, overloads] : scalars_) loader.RegisterFunction(std::move(overloads));
  for (auto& [name, overloads] : aggregates_) loader.RegisterFunction(std::move(overloads));
}

void RegisterPostgresFunctions(duckdb::ExtensionLoader& loader) {
  Registry registry;
  registry.Add("pg_at_most_one", AtMostOne());
  registry.Add("pg_negative_zero", NegativeZero());
  for (const auto add : {AddArithmetic, AddNumerics, AddTimes, AddTexts, AddJsonb, AddCollations, AddTimeTexts,
                         AddStatistics, AddNetworks})
    add(registry);
  registry.RegisterAll(loader);
}

}  // namespace firn::engine
