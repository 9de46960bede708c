#include "engine/duck/text_ranks.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <duckdb/common/types/column/column_data_collection.hpp>
#include <duckdb/common/types/string_heap.hpp>
#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/storage/buffer_manager.hpp>
#include <thread>

#include "engine/duck/added_step.h"
#include "engine/functions/collator.h"
#include "engine/functions/registry.h"
#include "engine/parallel.h"

namespace firn::engine {
namespace {

// The distinct texts of one sort key. They stay in memory, which counts as the query's.
class TextRanks {
 public:
  TextRanks(duckdb::ClientContext& context, const Collator& collator)
      : collator_(collator),
        buffers_(duckdb::BufferManager::GetBufferManager(context)),
        texts_(duckdb::BufferAllocator::Get(context)) {}
  TextRanks(const TextRanks&) = delete;
  TextRanks& operator=(const TextRanks&) = delete;
  ~TextRanks() { buffers_.FreeReservedMemory(reserved_texts_ * kBytesPerText); }

  void Add(const duckdb::Vector& column, size_t rows) {
    const Reader<std::string_view> reader(column);
    for (size_t row = 0; row < rows; ++row) {
      if (!reader.Has(row) || ranks_.contains(reader.At(row))) continue;
      const std::string_view text = reader.At(row);
      auto* copy = reinterpret_cast<char*>(texts_.Allocate(text.size() + 1));
      ranks_[{copy, text.copy(copy, text.size())}] = 0;
    }
    buffers_.ReserveMemory((ranks_.size() - reserved_texts_) * kBytesPerText);
    reserved_texts_ = ranks_.size();
  }

  // A merge sort, which compares less often than others do.
  void Sort(duckdb::ClientContext& context) {
    constexpr size_t kRunSize = 4096;
    std::vector<std::string_view> texts;
    texts.reserve(ranks_.size());
    for (const auto& [text, rank] : ranks_) texts.push_back(text);
    const auto at = [&](size_t place) { return texts.data() + std::min(place, texts.size()); };
    const auto precedes = [&](std::string_view a, std::string_view b) {
      context.InterruptCheck();
      return collator_.Compare(a, b) < 0;
    };
    for (size_t size = kRunSize; size == kRunSize || size / 2 < texts.size(); size *= 2) {
      ParallelFor(texts.size() / size + 1, std::thread::hardware_concurrency(), [&](size_t run) {
        if (size == kRunSize) return std::stable_sort(at(run * size), at((run + 1) * size), precedes);
        std::inplace_merge(at(run * size), at(run * size + size / 2), at((run + 1) * size), precedes);
      });
    }
    for (size_t i = 0; i < texts.size(); ++i) ranks_[texts[i]] = static_cast<int64_t>(i);
  }

  int64_t RankOf(std::string_view text) const { return ranks_.at(text); }

 private:
  static constexpr size_t kBytesPerText = 80;  // In the hash table, and then in the sort.

  const Collator& collator_;
  duckdb::BufferManager& buffers_;
  duckdb::ArenaAllocator texts_;
  boost::unordered_flat_map<std::string_view, int64_t> ranks_;
  size_t reserved_texts_ = 0;
};

// Shared by the ranking step, which owns the ranks while it runs, and the function's call.
using RanksPlace = std::shared_ptr<const TextRanks*>;

struct RankBinding : duckdb::FunctionData {
  explicit RankBinding(RanksPlace place) : ranks(std::move(place)) {}
  duckdb::unique_ptr<FunctionData> Copy() const override { return duckdb::make_uniq<RankBinding>(ranks); }
  bool Equals(const FunctionData& other) const override { return ranks == other.Cast<RankBinding>().ranks; }

  RanksPlace ranks;
};

void LookUpRanks(duckdb::DataChunk& input, duckdb::ExpressionState& state, duckdb::Vector& result) {
  const auto& binding = state.expr.Cast<duckdb::BoundFunctionExpression>().BindInfo();
  // DuckDB tries this for a constant text while it plans, and then leaves the call as it is.
  if (!binding) ThrowThroughDuck(InternalError("a text has no rank yet"));
  const TextRanks& ranks = **binding->Cast<RankBinding>().ranks;
  const Reader<std::string_view> texts(input.data[0]);
  for (duckdb::idx_t row = 0; row < input.size(); ++row)
    Put(result, row, texts.Has(row) ? std::optional(ranks.RankOf(texts.At(row))) : std::nullopt);
}

class PhysicalRanking : public duckdb::PhysicalOperator {
 public:
  PhysicalRanking(duckdb::PhysicalPlan& plan, PhysicalOperator& input, duckdb::unique_ptr<duckdb::Expression> text,
                  const Collator& collator, RanksPlace place)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, input.types, input.estimated_cardinality),
        text_(std::move(text)),
        collator_(collator),
        place_(std::move(place)) {
    children.push_back(input);
  }

  std::string GetName() const override { return "RANK_TEXTS"; }
  bool IsSink() const override { return true; }
  bool ParallelSink() const override { return true; }
  bool IsSource() const override { return true; }
  bool ParallelSource() const override { return true; }
  duckdb::OrderPreservationType SourceOrder() const override { return duckdb::OrderPreservationType::NO_ORDER; }

  duckdb::unique_ptr<duckdb::GlobalSinkState> GetGlobalSinkState(duckdb::ClientContext& context) const override {
    return duckdb::make_uniq<Held>(context, *this);
  }

  duckdb::SinkResultType Sink(duckdb::ExecutionContext& context, duckdb::DataChunk& input,
                              duckdb::OperatorSinkInput& sink) const override {
    duckdb::Vector texts(duckdb::LogicalType::VARCHAR);
    duckdb::ExpressionExecutor executor(context.client, *text_);
    executor.ExecuteExpression(input, texts);
    auto& held = sink.global_state.Cast<Held>();
    const std::lock_guard lock(held.mutex);
    held.ranks.Add(texts, input.size());
    held.rows.Append(input);
    return duckdb::SinkResultType::NEED_MORE_INPUT;
  }

  duckdb::SinkFinalizeType Finalize(duckdb::Pipeline& /*pipeline*/, duckdb::Event& /*event*/,
                                    duckdb::ClientContext& context,
                                    duckdb::OperatorSinkFinalizeInput& sink) const override {
    auto& held = sink.global_state.Cast<Held>();
    KeepingErrors([&] { held.ranks.Sort(context); });
    held.rows.InitializeScan(held.scan);
    *place_ = &held.ranks;
    return duckdb::SinkFinalizeType::READY;
  }

  duckdb::unique_ptr<duckdb::GlobalSourceState> GetGlobalSourceState(
      duckdb::ClientContext& /*context*/) const override {
    return duckdb::make_uniq<Readers>(sink_state ? sink_state->Cast<Held>().rows.Count() : 0);
  }
  duckdb::unique_ptr<duckdb::LocalSourceState> GetLocalSourceState(
      duckdb::ExecutionContext& /*context*/, duckdb::GlobalSourceState& /*shared*/) const override {
    return duckdb::make_uniq<Position>();
  }

 protected:
  duckdb::SourceResultType GetDataInternal(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& output,
                                           duckdb::OperatorSourceInput& source) const override {
    auto& held = sink_state->Cast<Held>();
    const bool has_rows = held.rows.Scan(held.scan, source.local_state.Cast<Position>().scan, output);
    return has_rows ? duckdb::SourceResultType::HAVE_MORE_OUTPUT : duckdb::SourceResultType::FINISHED;
  }

 private:
  struct Held : duckdb::GlobalSinkState {
    Held(duckdb::ClientContext& context, const PhysicalRanking& step)
        : ranks(context, step.collator_), rows(context, step.types) {}

    std::mutex mutex;
    TextRanks ranks;
    duckdb::ColumnDataCollection rows;
    duckdb::ColumnDataParallelScanState scan;
  };

  struct Readers : duckdb::GlobalSourceState {
    explicit Readers(duckdb::idx_t row_count) : rows(row_count) {}
    duckdb::idx_t MaxThreads() override { return rows / DEFAULT_ROW_GROUP_SIZE + 1; }

    duckdb::idx_t rows;
  };

  struct Position : duckdb::LocalSourceState {
    duckdb::ColumnDataLocalScanState scan;
  };

  const duckdb::unique_ptr<duckdb::Expression> text_;
  const Collator& collator_;
  const RanksPlace place_;
};

class LogicalRanking : public AddedStep {
 public:
  LogicalRanking(duckdb::ClientContext& context, duckdb::unique_ptr<LogicalOperator> child,
                 duckdb::BoundFunctionExpression& call)
      : AddedStep(std::move(child)), collator_(CollatorOfCall(context, call)) {
    expressions.push_back(call.GetChildren()[0]->Copy());
    call.BindInfoMutable() = duckdb::make_uniq<RankBinding>(place_);
  }

  std::string GetName() const override { return "RANK_TEXTS"; }
  duckdb::PhysicalOperator& CreatePlan(duckdb::ClientContext& /*context*/,
                                       duckdb::PhysicalPlanGenerator& planner) override {
    return planner.Make<PhysicalRanking>(planner.CreatePlan(*children[0]), std::move(expressions[0]), collator_,
                                         place_);
  }

 private:
  const Collator& collator_;
  const RanksPlace place_ = std::make_shared<const TextRanks*>();
};

}  // namespace

const Collator& CollatorOfCall(duckdb::ClientContext& context, const duckdb::BoundFunctionExpression& call) {
  const duckdb::Value collation = duckdb::ExpressionExecutor::EvaluateScalar(context, *call.GetChildren()[1]);
  return *KeepingErrors([&] { return &Collator::Of(duckdb::StringValue::Get(collation)); });
}

void RegisterTextRank(duckdb::ExtensionLoader& loader) {
  using enum duckdb::LogicalTypeId;
  duckdb::ScalarFunction rank(kTextRankFunction, {VARCHAR, BLOB}, BIGINT, LookUpRanks);
  rank.SetFallible();  // Or DuckDB would call it for a whole dictionary, with texts that no row has.
  loader.RegisterFunction(std::move(rank));
}

void AddRankingSteps(duckdb::ClientContext& context, duckdb::LogicalOperator& plan) {
  for (const auto& child : plan.children) AddRankingSteps(context, *child);
  const std::function<void(duckdb::Expression&)> visit = [&](duckdb::Expression& expression) {
    duckdb::ExpressionIterator::EnumerateChildren(expression, visit);
    if (!IsCallOf(expression, kTextRankFunction)) return;
    if (plan.children.size() != 1) ThrowThroughDuck(InternalError("a text is ranked outside a sort"));
    plan.children[0] = duckdb::make_uniq<LogicalRanking>(context, std::move(plan.children[0]),
                                                         expression.Cast<duckdb::BoundFunctionExpression>());
  };
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      plan, [&](duckdb::unique_ptr<duckdb::Expression>* expression) { visit(**expression); });
}

}  // namespace firn::engine
