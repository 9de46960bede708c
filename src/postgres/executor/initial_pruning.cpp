#include "postgres/executor/initial_pruning.h"

#include "postgres/bridge/support.h"
#include "postgres/pushdown/pushdown.h"
#include "postgres/versions/plans.h"

namespace firn {

void AvoidEngineIfPruned(QueryDesc* query, int executor_flags) {
  const auto plain = PlainPlanOf(query->plannedstmt);
  if (plain && !Pg(bms_overlap_list, UnprunedRelations(plain->statement, query, executor_flags), plain->iceberg_scans))
    query->plannedstmt = plain->statement;
}

}  // namespace firn
