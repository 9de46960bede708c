#pragma once

#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/planner/operator/logical_extension_operator.hpp>

namespace firn::engine {

// A step of ours in an optimized plan. It has the columns of its one child, so the steps above need no change.
class AddedStep : public duckdb::LogicalExtensionOperator {
 public:
  explicit AddedStep(duckdb::unique_ptr<LogicalOperator> child) {
    if (child->has_estimated_cardinality) SetEstimatedCardinality(child->estimated_cardinality);
    children.push_back(std::move(child));
  }

  bool SupportSerialization() const override { return false; }
  duckdb::vector<duckdb::ColumnBinding> GetColumnBindings() override { return children[0]->GetColumnBindings(); }

 protected:
  void ResolveTypes() override { types = children[0]->types; }
};

}  // namespace firn::engine
