#include "engine/duck/optimizers.h"

#include <algorithm>
#include <array>
#include <duckdb/main/config.hpp>
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/optimizer/rule/join_dependent_filter.hpp>
#include <duckdb/optimizer/rule/list.hpp>

#include "engine/duck/memory_plan.h"
#include "engine/duck/plan_repairs.h"
#include "engine/duck/text_ranks.h"
#include "engine/duck/top_n.h"

namespace firn::engine {
namespace {

using duckdb::OptimizerType;

constexpr std::array kAllowedOptimizers = {
    OptimizerType::EXPRESSION_REWRITER,  // With the rules below.
    OptimizerType::FILTER_PUSHDOWN,
    OptimizerType::IN_CLAUSE,
    OptimizerType::JOIN_ORDER,
    OptimizerType::UNUSED_COLUMNS,
    OptimizerType::COMMON_SUBEXPRESSIONS,
    OptimizerType::COMMON_AGGREGATE,
    OptimizerType::COLUMN_LIFETIME,
    OptimizerType::BUILD_SIDE_PROBE_SIDE,
    OptimizerType::TOP_N,
    OptimizerType::LATE_MATERIALIZATION,
    OptimizerType::REORDER_FILTER,
    OptimizerType::JOIN_FILTER_PUSHDOWN,
    OptimizerType::EXTENSION,  // BeforeOptimizing and AfterOptimizing, below.
};

template <class... Rules>
bool IsOneOf(const duckdb::Rule& rule) {
  return ((typeid(rule) == typeid(Rules)) || ...);
}

// DuckDB's setting disables the expression rewriter only as a whole, so its some forty rules are filtered here.
bool IsAllowedRule(const duckdb::Rule& rule) {
  return IsOneOf<duckdb::ConstantFoldingRule, duckdb::ConjunctionSimplificationRule,
                 duckdb::ComparisonSimplificationRule, duckdb::DistributivityRule, duckdb::JoinDependentFilterRule,
                 duckdb::LikeOptimizationRule>(rule);
}

void BeforeOptimizing(duckdb::OptimizerExtensionInput& input, duckdb::unique_ptr<duckdb::LogicalOperator>& /*plan*/) {
  std::erase_if(input.optimizer.rewriter.rules, [](const auto& rule) { return !IsAllowedRule(*rule); });
}

void AfterOptimizing(duckdb::OptimizerExtensionInput& input, duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
  RepairPlan(plan);
  SpeedUpTopN(input.context, plan);
  AddRankingSteps(input.context, *plan);
  FitPlanToMemory(input.context, plan);
}

}  // namespace

void AllowListedOptimizers(duckdb::DBConfig& config) {
  for (const std::string& name : duckdb::ListAllOptimizers()) {
    const OptimizerType optimizer = duckdb::OptimizerTypeFromString(name);
    if (std::ranges::count(kAllowedOptimizers, optimizer) == 0) config.options.disabled_optimizers.insert(optimizer);
  }
  duckdb::OptimizerExtension ours;
  ours.pre_optimize_function = BeforeOptimizing;
  ours.optimize_function = AfterOptimizing;
  duckdb::OptimizerExtension::Register(config, std::move(ours));
}

}  // namespace firn::engine
