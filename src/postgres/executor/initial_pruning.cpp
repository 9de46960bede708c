#include "postgres/executor/initial_pruning.h"

#include "postgres/pg/support.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/pushdown.h"

namespace firn {

void AvoidEngineIfPruned(QueryDesc* query, int executor_flags) {
  const auto plain = PlainPlanOf(query->plannedstmt);
  if (plain && !Pg(bms_overlap_list, UnprunedRelations(plain->statement, query, executor_flags), plain->iceberg_scans))
    query->plannedstmt = plain->statement;
}

}  // namespace firn
