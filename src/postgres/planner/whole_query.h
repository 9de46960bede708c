#pragma once

#include <optional>

#include "postgres/planner/engine_plan.h"

namespace firn {

// The steps of a query over one table that the engine is asked to run.
struct PushedSteps {
  RelOptInfo* table = nullptr;
  bool groups = false;
  bool distinct = false;
  bool sorts = false;
  bool limits = false;
};

struct WholeQuery {
  EnginePlan plan;
  List* parameters = NIL;
  List* outputs = NIL;           // Columns, or group keys and aggregates. PostgreSQL computes `target` from them.
  List* local_conditions = NIL;  // The parts of HAVING that PostgreSQL checks.
};

std::optional<WholeQuery> TranslateWholeQuery(PlannerInfo* root, const PushedSteps& steps, PathTarget* target);

}  // namespace firn
