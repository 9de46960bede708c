#include "engine/duck/backend_calls.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/main/extension/extension_loader.hpp>

#include "engine/duck/backend_wait.h"
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"
#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

constexpr char kCallsKey[] = "pg_firn_calls";
constexpr size_t kBytesPerKnownArgument = 96;  // Beside its own.

struct CallsOfConnection : duckdb::ClientContextState {
  BackendCalls* calls = nullptr;
};

BackendCalls& CallsOf(duckdb::ClientContext& context) {
  return *context.registered_state->Get<CallsOfConnection>(kCallsKey)->calls;
}

void AppendToKey(const protocol::Column& column, size_t row, std::string& key) {
  using enum protocol::Column::Shape;
  key += column.nulls.data()[row];
  if (column.IsNull(row)) return;
  if (column.shape == kBytes || column.shape == kList) key += LittleEndian(column.End(row) - column.Start(row));
  if (column.shape == kStruct) {
    for (const protocol::Column& member : column.children) AppendToKey(member, row, key);
  } else if (column.shape == kList) {
    for (size_t i = column.Start(row); i < column.End(row); ++i) AppendToKey(column.children[0], i, key);
  } else {
    key += column.BytesAt(row);
  }
}

// Arguments count as the same only if their bytes are: a function can tell 0 from -0, and 1.0 from 1.00.
const std::string& KeyOfArguments(const protocol::Batch& arguments, size_t row, std::string& space) {
  space.clear();
  for (const protocol::Column& column : arguments.columns) AppendToKey(column, row, space);
  return space;
}

void CallBackend(duckdb::DataChunk& input, duckdb::ExpressionState& state, duckdb::Vector& result) {
  if (input.size() == 0) return;
  KeepingErrors([&] {
    protocol::Call call{input.GetValue(0, 0).GetValue<int32_t>(), ToBatch(input)};
    call.arguments.columns.erase(call.arguments.columns.begin());
    FromColumn(CallsOf(state.GetContext()).Results(state.GetContext(), call), result);
  });
}

}  // namespace

BackendCalls::BackendCalls(std::vector<iceberg::Type> result_types, size_t budget_bytes, Ask ask)
    : result_types_(std::move(result_types)), budget_bytes_(budget_bytes), ask_(std::move(ask)) {
  Forget();
}

void BackendCalls::Forget() {
  const std::lock_guard lock(mutex_);
  known_.clear();
  known_bytes_ = 0;
  for (const iceberg::Type& type : result_types_) known_.push_back({{}, protocol::Column::For(type)});
}

std::optional<protocol::Column> BackendCalls::KnownResults(const protocol::Call& call) const {
  const Known& known = known_.at(call.expression);
  protocol::Column results = known.results.EmptyCopy();
  std::string space;
  for (size_t row = 0; row < call.arguments.rows; ++row) {
    const auto found = known.places.find(KeyOfArguments(call.arguments, row, space));
    if (found == known.places.end()) return std::nullopt;
    results.AppendRows(known.results, found->second, 1);
    CheckMayAllocate(results.data.size());
  }
  return results;
}

// The socket is used from another thread, so that this one can give up when the query is interrupted.
protocol::Batch BackendCalls::Exchange(duckdb::ClientContext& context, protocol::Call call) {
  const auto wait = [&] {
    WaitForBackend(context, [&](auto time) { return answer_.wait_for(time) == std::future_status::ready; });
  };
  if (answer_.valid()) wait();  // An earlier attempt at the query gave up on it.
  answer_ = std::async(std::launch::async, ask_, std::move(call));
  wait();
  return answer_.get();
}

void BackendCalls::Learn(duckdb::ClientContext& context, const protocol::Call& call) {
  if (known_bytes_ > budget_bytes_) Forget();
  Known& known = known_.at(call.expression);
  protocol::Call question{call.expression, call.arguments.EmptyCopy()};
  boost::unordered_flat_map<std::string, uint32_t> asked;
  std::string space;
  for (size_t row = 0; row < call.arguments.rows; ++row) {
    const std::string& key = KeyOfArguments(call.arguments, row, space);
    if (!known.places.contains(key) && asked.try_emplace(key, known.results.size() + asked.size()).second)
      question.arguments.AppendRows(call.arguments, row, 1);
  }
  if (asked.empty()) return;
  known_bytes_ += question.arguments.ByteSize() + asked.size() * kBytesPerKnownArgument;
  const protocol::Batch answer = Exchange(context, std::move(question));
  if (answer.rows != asked.size()) throw InternalError("the backend's answer does not fit the call");
  known_bytes_ += answer.ByteSize();
  const std::lock_guard lock(mutex_);
  known.results.AppendRows(answer.columns.at(0), 0, answer.rows);
  known.places.insert(asked.begin(), asked.end());
}

protocol::Column BackendCalls::Results(duckdb::ClientContext& context, const protocol::Call& call) {
  if (const std::shared_lock lock(mutex_); auto results = KnownResults(call)) return std::move(*results);
  std::unique_lock turn(turn_, std::defer_lock);
  WaitForBackend(context, [&](auto time) { return turn.try_lock_for(time); });
  Learn(context, call);
  return KnownResults(call).value();
}

void BackendCalls::Finish() {
  if (answer_.valid()) answer_.get();
}

void RegisterBackendCall(duckdb::ExtensionLoader& loader) {
  using enum duckdb::LogicalTypeId;
  duckdb::ScalarFunction function(protocol::kCallFunction, {INTEGER}, ANY, CallBackend);
  function.GetSignature().AddArgs("arguments", ANY);
  function.SetBindCallback([](duckdb::BindScalarFunctionInput& call) -> duckdb::unique_ptr<duckdb::FunctionData> {
    duckdb::ClientContext& context = call.GetClientContext();
    const auto expression = duckdb::ExpressionExecutor::EvaluateScalar(context, *call.GetArguments()[0]);
    call.GetBoundFunction().SetReturnType(ToDuckType(CallsOf(context).ResultType(expression.GetValue<int32_t>())));
    return nullptr;
  });
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  // So DuckDB neither moves it to rows that it would not have met, nor calls it while planning.
  function.SetFallible();
  function.SetVolatile();
  loader.RegisterFunction(std::move(function));
}

void SetBackendCalls(duckdb::ClientContext& context, BackendCalls* calls) {
  context.registered_state->GetOrCreate<CallsOfConnection>(kCallsKey)->calls = calls;
}

}  // namespace firn::engine
