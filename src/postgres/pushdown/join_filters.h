#pragma once

// The joins of UPDATE, DELETE, MERGE and FOR UPDATE stay in PostgreSQL's plan, which must be able to join a newer
// version of a row again. But most rows of a large table join with nothing. So the engine does the join first, on the
// keys of a copy of the other side, and its scan returns only the rows that have a partner.

#include <optional>

#include <map>
#include "postgres/pushdown/engine_query.h"

namespace firn {

struct JoinFilter {
  Plan** scan = nullptr;  // An untranslated scan, which is one side of the join.
  // The other side, or a step below it that has all of its keys, and perhaps more.
  Plan* other = nullptr;
  std::map<int, int> other_columns;  // For each column of the other side that the keys use, which one of `other` it is.
  List* clauses = NIL;               // The equalities. The first argument of each is of the outer side.
  bool is_scan_outer = false;
};

// None unless the plan is a join of a large scan, whose rows without a partner do not count, with few other rows.
std::optional<JoinFilter> FindJoinFilter(const PlannedStmt* statement, Plan* plan);

// Adds it to `block`, the filtered rows of the scan, whose table has `table`'s columns. Throws NotPushable.
void ApplyJoinFilter(EngineQuery& query, const JoinFilter& filter, const QueryBlock& table, QueryBlock& block);

}  // namespace firn
