#include "engine/duck/optimizers.h"

#include <algorithm>
#include <array>
#include <duckdb/main/config.hpp>
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/optimizer/rule/join_dependent_filter.hpp>
#include <duckdb/optimizer/rule/list.hpp>

#include "engine/duck/join_repairs.h"
#include "engine/duck/null_arguments.h"
#include "engine/duck/top_n_repair.h"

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
    OptimizerType::REORDER_FILTER,
    OptimizerType::JOIN_FILTER_PUSHDOWN,
    OptimizerType::EXTENSION,  // The two steps of ours in this file.
};

template <class... Rules>
bool IsOneOf(const duckdb::Rule& rule) {
  return ((typeid(rule) == typeid(Rules)) || ...);
}

// The expression rewriter is some forty rules under one switch.
bool IsAllowedRule(const duckdb::Rule& rule) {
  return IsOneOf<duckdb::ConstantFoldingRule, duckdb::ConjunctionSimplificationRule,
                 duckdb::ComparisonSimplificationRule, duckdb::DistributivityRule, duckdb::JoinDependentFilterRule,
                 duckdb::LikeOptimizationRule>(rule);
}

void BeforeOptimizing(duckdb::OptimizerExtensionInput& input, duckdb::unique_ptr<duckdb::LogicalOperator>& /*plan*/) {
  std::erase_if(input.optimizer.rewriter.rules, [](const auto& rule) { return !IsAllowedRule(*rule); });
}

void AfterOptimizing(duckdb::OptimizerExtensionInput& /*input*/, duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
  ComputeArgumentsAfterNulls(*plan);
  KeepRowsBelowNullsFirst(*plan);
  RepairJoins(plan);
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
