#include "engine/duck/memory_plan.h"

#include <algorithm>
#include <duckdb/common/type_visitor.hpp>
#include <duckdb/execution/operator/aggregate/physical_hash_aggregate.hpp>
#include <duckdb/execution/operator/filter/physical_filter.hpp>
#include <duckdb/execution/operator/join/physical_delim_join.hpp>
#include <duckdb/execution/operator/projection/physical_projection.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_extension_operator.hpp>

#include "engine/duck/added_step.h"
#include "engine/duck/frugal_sort.h"
#include "engine/duck/memory_pool.h"
#include "engine/duck/row_sizes.h"
#include "engine/duck/slicer.h"

namespace firn::engine {
namespace {

using duckdb::PhysicalOperator;
using duckdb::PhysicalOperatorType;

constexpr size_t kWideConstantBytes = 256;

// A join or a grouping that spills keeps a few blocks pinned for each of its hundreds of partitions.
constexpr size_t kSmallBlockBytes = 64 << 10;
// A row of a hash table, without its strings, must fit a block.
constexpr size_t kMaxValuesForSmallBlocks = 256;

size_t BytesOfConstant(const duckdb::Value& value) {
  size_t bytes = sizeof(duckdb::string_t);
  if (value.IsNull()) return bytes;
  const duckdb::PhysicalType type = value.type().InternalType();
  if (type == duckdb::PhysicalType::VARCHAR) return bytes + duckdb::StringValue::Get(value).size();
  if (type != duckdb::PhysicalType::LIST && type != duckdb::PhysicalType::STRUCT) return bytes;
  const bool is_list = type == duckdb::PhysicalType::LIST;
  for (const auto& part : is_list ? duckdb::ListValue::GetChildren(value) : duckdb::StructValue::GetChildren(value))
    bytes += BytesOfConstant(part);
  return bytes;
}

// The bytes of the constants that `expression` may copy for each row. `result` is the type of what uses it. A pattern
// or a table of time zones is not copied, and its function's result is of another type.
size_t CopiedConstantBytes(const duckdb::Expression& expression, const duckdb::LogicalType& result) {
  const duckdb::LogicalType& type = expression.GetReturnType();
  if (expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_CONSTANT) {
    const bool is_copied = HasVariableSize(type) && (result.IsNested() || result.id() == type.id());
    return is_copied ? BytesOfConstant(expression.Cast<duckdb::BoundConstantExpression>().GetValue()) : 0;
  }
  size_t bytes = 0;
  duckdb::ExpressionIterator::EnumerateChildren(
      expression, [&](const duckdb::Expression& part) { bytes += CopiedConstantBytes(part, type); });
  return bytes;
}

size_t CopiedConstantBytes(const PhysicalOperator& step) {
  if (step.type == PhysicalOperatorType::FILTER)
    return CopiedConstantBytes(*step.Cast<duckdb::PhysicalFilter>().expression, duckdb::LogicalType::BOOLEAN);
  if (step.type != PhysicalOperatorType::PROJECTION) return 0;
  size_t bytes = 0;
  for (const auto& column : step.Cast<duckdb::PhysicalProjection>().select_list)
    bytes += CopiedConstantBytes(*column, column->GetReturnType());
  return bytes;
}

size_t ValuesPerRow(const PhysicalOperator& step) {
  size_t count = 0;
  for (const duckdb::LogicalType& type : step.types) {
    duckdb::TypeVisitor::Contains(type, [&](const duckdb::LogicalType& /*part*/) {
      ++count;
      return false;
    });
  }
  return count;
}

bool HasStatesOfVariableSize(const PhysicalOperator& step) {
  if (step.type != PhysicalOperatorType::HASH_GROUP_BY) return false;
  return std::ranges::any_of(step.Cast<duckdb::PhysicalHashAggregate>().grouped_aggregate_data.aggregate_return_types,
                             HasVariableSize);
}

bool IsDelimJoin(const PhysicalOperator& step) {
  return step.type == PhysicalOperatorType::LEFT_DELIM_JOIN || step.type == PhysicalOperatorType::RIGHT_DELIM_JOIN;
}

// Whether `step` decides which rows share a chunk. The others pass on the chunks that they get.
bool FormsChunks(const PhysicalOperator& step) {
  return step.IsSource() || IsDelimJoin(step) || step.type == PhysicalOperatorType::UNNEST ||
         dynamic_cast<const duckdb::CachingPhysicalOperator*>(&step) != nullptr;
}

class PlanFitter {
 public:
  PlanFitter(duckdb::PhysicalPlanGenerator& planner, QueryMemory& memory) : planner_(planner), memory_(memory) {}

  // Returns what takes the place of `step`. `options` says what its parent needs.
  PhysicalOperator& Fit(PhysicalOperator& step, SlicerOptions options) {
    const bool is_sort = step.type == PhysicalOperatorType::ORDER_BY;
    const bool is_hash_join = step.type == PhysicalOperatorType::HASH_JOIN;
    SlicerOptions for_child{.added_row_bytes = CopiedConstantBytes(step),
                            .feeds_sort = is_sort && !memory_.is_frugal,
                            .feeds_probe = is_hash_join,
                            .feeds_states = HasStatesOfVariableSize(step)};
    size_t values = ValuesPerRow(step);
    for (auto& child : step.children) {
      values += ValuesPerRow(child);
      child = Fit(child, for_child);
      for_child.feeds_probe = false;  // The second child is the build side.
    }
    if (is_hash_join) memory_.NoteProbeRowBytes(sizeof(duckdb::hash_t));  // Narrow rows get no slicer to do so.
    most_values_ = std::max(most_values_, values);
    if (IsDelimJoin(step)) {
      // It holds its join apart from its children. The join's other input is a placeholder, which must stay.
      PhysicalOperator& join = step.Cast<duckdb::PhysicalDelimJoin>().join;
      auto& input = join.children[step.type == PhysicalOperatorType::LEFT_DELIM_JOIN ? 1 : 0];
      input = Fit(input, {});
    }

    PhysicalOperator& fitted =
        is_sort && memory_.is_frugal ? MakeFrugalSort(planner_, step.Cast<duckdb::PhysicalOrder>()) : step;
    const bool has_variable_size = std::ranges::any_of(step.types, HasVariableSize);
    const bool needs_slicer =
        (FormsChunks(step) && (has_variable_size || memory_.is_frugal)) ||
        ((options.feeds_sort || options.feeds_probe || options.feeds_states) && has_variable_size) ||
        options.added_row_bytes > kWideConstantBytes;
    options.is_serial = memory_.is_frugal;
    return needs_slicer ? MakeSlicer(planner_, fitted, options) : fitted;
  }

  bool AllowsSmallBlocks() const { return most_values_ <= kMaxValuesForSmallBlocks; }

 private:
  duckdb::PhysicalPlanGenerator& planner_;
  QueryMemory& memory_;
  size_t most_values_ = 0;
};

// The root of a logical plan. It has no operator of its own, and is only there to be handed the physical plan.
class LogicalMemoryPlan : public AddedStep {
 public:
  using AddedStep::AddedStep;

  std::string GetName() const override { return "MEMORY_PLAN"; }
  PhysicalOperator& CreatePlan(duckdb::ClientContext& context, duckdb::PhysicalPlanGenerator& planner) override {
    QueryMemory& memory = QueryMemory::Of(context);
    PlanFitter fitter(planner, memory);
    PhysicalOperator& root = fitter.Fit(planner.CreatePlan(*children[0]), {});
    if (memory.is_frugal && fitter.AllowsSmallBlocks()) memory.block_bytes = kSmallBlockBytes;
    // With this, the sorts inside windows and range joins merge 2,048 rows at a time instead of 122,880.
    context.config.verify_parallelism = memory.is_frugal;
    return root;
  }
};

}  // namespace

void FitPlanToMemory(duckdb::ClientContext& context, duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
  const bool runs_rows = context.registered_state->Get<QueryMemory>(QueryMemory::kKey) != nullptr &&
                         plan->type != duckdb::LogicalOperatorType::LOGICAL_EXPLAIN;
  if (runs_rows) plan = duckdb::make_uniq<LogicalMemoryPlan>(std::move(plan));
}

}  // namespace firn::engine
