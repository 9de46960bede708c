#include "postgres/executor/table_statistics.h"

#include "postgres/pg/versions/tables.h"

namespace firn {
namespace {

// pgstat_count_heap_delete counts one row. Calling it once creates the subtransaction's counters, to which the other
// rows are then added directly.
void CountDeletes(Relation table, int64_t rows) {
  if (rows == 0) return;
  Pg(pgstat_count_heap_delete, table);
  if (table->pgstat_info != nullptr) table->pgstat_info->trans->tuples_deleted += rows - 1;
}

}  // namespace

void CountInTableStatistics(const EnginePlan& plan, const std::vector<protocol::ScanReport>& reports) {
  for (size_t i = 0; i < plan.scans.size(); ++i) {
    const protocol::ScanReport& report = reports.at(i);
    const OpenRelation table(plan.scans[i].relid, NoLock);
    CountSequentialScan(table.get(), report.rows_scanned + report.whole_file_rows);
    if (plan.rows.deletes_matches && i == 0) CountDeletes(table.get(), report.whole_file_rows);
  }
}

}  // namespace firn
