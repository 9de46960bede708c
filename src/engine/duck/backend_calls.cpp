#include "engine/duck/backend_calls.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/main/extension/extension_loader.hpp>

#include <duckdb/common/vector/dictionary_vector.hpp>
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>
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

protocol::Column ResultsFor(duckdb::ClientContext& context, const duckdb::DataChunk& input) {
  protocol::Call call{input.GetValue(0, 0).GetValue<int32_t>(), ToBatch(input)};
  call.arguments.columns.erase(call.arguments.columns.begin());
  return CallsOf(context).Results(context, call);
}

// A column of a Parquet file often comes as indexes into a dictionary. One thread's results for the entries that rows
// have used so far can then be found by index, with no hashing.
class ResultsByEntry : public duckdb::FunctionLocalState {
 public:
  static bool Suits(const duckdb::DataChunk& input, const duckdb::Vector& result) {
    constexpr size_t kMostEntries = 1 << 17;
    if (input.ColumnCount() != 2 || input.data[1].GetVectorType() != duckdb::VectorType::DICTIONARY_VECTOR)
      return false;
    const duckdb::optional_idx size = duckdb::DictionaryVector::DictionarySize(input.data[1]);
    return size.IsValid() && size.GetIndex() <= kMostEntries && !result.GetType().IsNested() &&
           !duckdb::DictionaryVector::DictionaryId(input.data[1]).empty();
  }

  void Compute(duckdb::ClientContext& context, const duckdb::DataChunk& input, duckdb::Vector& result) {
    constexpr size_t kMostKeptBytes = 1 << 20;
    const duckdb::Vector& argument = input.data[1];
    if (id_ != duckdb::DictionaryVector::DictionaryId(argument) || kept_bytes_ > kMostKeptBytes) {
      id_ = duckdb::DictionaryVector::DictionaryId(argument);
      places_.assign(duckdb::DictionaryVector::DictionarySize(argument).GetIndex(), kUnknown);
      results_.emplace(result.GetType(), places_.size());
      count_ = kept_bytes_ = 0;
    }
    const duckdb::SelectionVector& entries = duckdb::DictionaryVector::SelVector(argument);
    duckdb::SelectionVector new_rows(input.size());
    duckdb::SelectionVector places(input.size());
    size_t added = 0;
    for (duckdb::idx_t row = 0; row < input.size(); ++row) {
      uint32_t& place = places_.at(entries.get_index(row));
      if (place == kUnknown) {
        place = count_ + added;
        new_rows.set_index(added++, row);
      }
      places.set_index(row, place);
    }
    if (added > 0) Add(context, input, new_rows, added);
    result.Slice(results_.value(), places, input.size());
  }

 private:
  static constexpr uint32_t kUnknown = UINT32_MAX;

  void Add(duckdb::ClientContext& context, const duckdb::DataChunk& input, const duckdb::SelectionVector& rows,
           size_t count) {
    duckdb::DataChunk arguments;
    arguments.InitializeEmpty(input.GetTypes());
    arguments.Slice(input, rows, count);
    const protocol::Column values = ResultsFor(context, arguments);
    duckdb::Vector& results = results_.value();
    duckdb::Vector more(results.GetType(), count);
    FromColumn(values, more);
    duckdb::FlatVector::SetSize(more, duckdb::count_t(count));
    duckdb::VectorOperations::Copy(more, results, count, 0, count_);
    count_ += count;
    duckdb::FlatVector::SetSize(results, duckdb::count_t(count_));
    kept_bytes_ += values.ByteSize();
  }

  std::string id_;
  std::vector<uint32_t> places_;  // In `results_`, for each entry.
  std::optional<duckdb::Vector> results_;
  size_t count_ = 0;
  size_t kept_bytes_ = 0;
};

void CallBackend(duckdb::DataChunk& input, duckdb::ExpressionState& state, duckdb::Vector& result) {
  if (input.size() == 0) return;
  KeepingErrors([&] {
    if (!ResultsByEntry::Suits(input, result)) return FromColumn(ResultsFor(state.GetContext(), input), result);
    duckdb::ExecuteFunctionState::GetFunctionState(state)->Cast<ResultsByEntry>().Compute(state.GetContext(), input,
                                                                                          result);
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
  function.SetInitStateCallback([](duckdb::ExpressionState&, const duckdb::BoundFunctionExpression&,
                                   duckdb::FunctionData*) -> duckdb::unique_ptr<duckdb::FunctionLocalState> {
    return duckdb::make_uniq<ResultsByEntry>();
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
