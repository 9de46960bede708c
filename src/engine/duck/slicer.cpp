#include "engine/duck/slicer.h"

#include <duckdb/main/client_context.hpp>
#include <duckdb/parallel/task_scheduler.hpp>

#include "engine/duck/frugal_sort.h"
#include "engine/duck/memory_pool.h"
#include "engine/duck/row_sizes.h"

namespace firn::engine {
namespace {

using duckdb::OperatorResultType;

// Each operator of each thread may hold a copy of a chunk.
constexpr size_t kBudgetPerChunk = 80;
constexpr size_t kMaxChunkBytes = 16 << 20;

// Filters and joins gather their small chunks into full ones, and would so undo the slicing. The slicer above such an
// operator takes that job over, and does it only as long as rows are narrow.
class PhysicalSlicer : public duckdb::CachingPhysicalOperator {
 public:
  PhysicalSlicer(duckdb::PhysicalPlan& plan, PhysicalOperator& input, SlicerOptions options)
      : CachingPhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, input.types,
                                input.estimated_cardinality),
        options_(options) {
    children.push_back(input);
    auto* gatherer = dynamic_cast<CachingPhysicalOperator*>(&input);
    caching_supported = gatherer != nullptr && std::exchange(gatherer->caching_supported, false);
  }

  std::string GetName() const override { return "SLICER"; }
  bool ParallelOperator() const override { return !options_.is_serial; }
  duckdb::PipelineExternalInputSupport GetExternalInputSupport() const override {
    using enum duckdb::PipelineExternalInputSupport;
    return options_.is_serial ? UNSUPPORTED : SUPPORTED;
  }

  // Unless it gathers, its output only refers to its input.
  void InitializeOutputChunk(duckdb::Allocator& allocator, duckdb::DataChunk& output) const override {
    if (caching_supported) {
      output.Initialize(allocator, types);
    } else {
      output.InitializeEmpty(types);
    }
  }

  duckdb::unique_ptr<duckdb::GlobalOperatorState> GetGlobalOperatorState(
      duckdb::ClientContext& context) const override {
    auto totals = duckdb::make_uniq<Totals>();
    totals->memory = &QueryMemory::Of(context);
    totals->budget_bytes = totals->memory->pool.budget();
    totals->threads = duckdb::TaskScheduler::GetScheduler(context).NumberOfThreads();
    return totals;
  }
  duckdb::unique_ptr<duckdb::OperatorState> GetOperatorState(duckdb::ExecutionContext& /*context*/) const override {
    return duckdb::make_uniq<Position>();
  }

 protected:
  OperatorResultType ExecuteInternal(duckdb::ExecutionContext& context, duckdb::DataChunk& input,
                                     duckdb::DataChunk& output, duckdb::GlobalOperatorState& shared,
                                     duckdb::OperatorState& state) const override {
    if (input.size() == 0) return OperatorResultType::NEED_MORE_INPUT;
    auto& totals = shared.Cast<Totals>();
    auto& position = state.Cast<Position>();
    const size_t max_bytes = std::min(totals.budget_bytes / kBudgetPerChunk, kMaxChunkBytes);
    const RowSizes sizes(input);
    const auto bytes_of = [&](size_t first, size_t count) {
      return sizes.Bytes(first, count) + count * options_.added_row_bytes;
    };

    if (position.next_row == 0) {
      const size_t bytes = bytes_of(0, input.size());
      if (bytes * STANDARD_VECTOR_SIZE > max_bytes * input.size()) {
        position.initialized = true;
        position.can_cache_chunk = duckdb::OperatorCachingMode::NONE;
        FinalExecute(context, output, shared, state);  // The rows gathered so far come first.
        if (output.size() > 0) return OperatorResultType::HAVE_MORE_OUTPUT;
      }
      if (options_.feeds_sort) CountForSort(totals, input.size(), bytes);
      if (options_.feeds_states && totals.memory->IsThrashing())
        throw duckdb::OutOfMemoryException("the aggregates' values are too wide to be spilled");
      if (options_.feeds_probe) totals.memory->NoteProbeRowBytes(static_cast<int64_t>(bytes / input.size()));
      if (bytes <= max_bytes) {
        output.Reference(input);
        return OperatorResultType::NEED_MORE_INPUT;
      }
    }

    const size_t first = position.next_row;
    size_t end = first + 1;
    for (size_t bytes = bytes_of(first, 1); end < input.size(); ++end) {
      bytes += bytes_of(end, 1);
      if (bytes > max_bytes) break;
    }
    output.Slice(input, duckdb::SelectionVector(first, end - first), end - first);
    position.next_row = end < input.size() ? end : 0;
    return end < input.size() ? OperatorResultType::HAVE_MORE_OUTPUT : OperatorResultType::NEED_MORE_INPUT;
  }

 private:
  struct Totals : duckdb::GlobalOperatorState {
    QueryMemory* memory = nullptr;
    size_t budget_bytes = 0;
    size_t threads = 0;
    std::atomic<size_t> rows = 0;
    std::atomic<size_t> bytes = 0;
  };

  struct Position : duckdb::CachingOperatorState {
    size_t next_row = 0;  // In the current input.
  };

  static void CountForSort(Totals& totals, size_t rows, size_t bytes) {
    const size_t all_rows = totals.rows += rows;
    const size_t all_bytes = totals.bytes += bytes;
    if (IsTooLargeForDuckSort(all_rows, all_bytes, totals.threads, totals.budget_bytes))
      throw duckdb::OutOfMemoryException("the rows are too wide or too many for a parallel sort");
  }

  const SlicerOptions options_;
};

}  // namespace

duckdb::PhysicalOperator& MakeSlicer(duckdb::PhysicalPlanGenerator& planner, duckdb::PhysicalOperator& input,
                                     SlicerOptions options) {
  return planner.Make<PhysicalSlicer>(input, options);
}

}  // namespace firn::engine
