#include "postgres/access/callbacks.h"

#include "postgres/access/heap_scans.h"
#include "postgres/access/wrapped_index.h"
#include "postgres/pg/support.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

[[noreturn]] void RefuseParallelScan() {
  throw Error(sqlstate::kFeatureNotSupported, "Iceberg tables cannot be scanned by parallel workers");
}

// Makes `callback`, whatever its signature, call `Refusal`.
template <void (*Refusal)(), class Result, class... Arguments>
void Refuse(Result (*&callback)(Arguments...)) {
  callback = [](Arguments...) -> Result {
    Enter(Refusal);
    pg_unreachable();
  };
}

TableAmRoutine MakeRoutine() {
  TableAmRoutine routine{T_TableAmRoutine};
  AddScanCallbacks(routine);
  AddHeapScanCallbacks(routine);
  AddRowCallbacks(routine);
  AddStorageCallbacks(routine);
  AddSlotCallbacks(routine);
  AddIndexBuildCallbacks(routine);
  AddIndexFetchCallbacks(routine);

  // The planner and the DDL hooks keep statements away from all of these.

  Refuse<RefuseParallelScan>(routine.parallelscan_estimate);
  Refuse<RefuseParallelScan>(routine.parallelscan_initialize);
  Refuse<RefuseParallelScan>(routine.parallelscan_reinitialize);

  Refuse<RefuseTableSample>(routine.scan_sample_next_block);
  Refuse<RefuseTableSample>(routine.scan_sample_next_tuple);
  return routine;
}

}  // namespace
}  // namespace firn

extern "C" {
PG_FUNCTION_INFO_V1(firn_iceberg_handler);
Datum firn_iceberg_handler(FunctionCallInfo /*call*/) {
  static const TableAmRoutine routine = firn::MakeRoutine();
  firn::iceberg_routine = &routine;
  return PointerGetDatum(&routine);
}
}
