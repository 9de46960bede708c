#pragma once

// What VACUUM and the worker do to an Iceberg table: compact its data files, expire old snapshots, find orphan files,
// and delete the files that are past the DeletionHorizon. steps.h has each of those.

#include "postgres/pg/server.h"

namespace firn {

struct MaintenanceMode {
  bool is_worker = false;  // The worker acts only past its thresholds, and mostly skips a locked table.
  bool is_full = false;
  bool is_verbose = false;
  bool skips_locked = false;
  bool must_finish = false;  // For firn.purge: a step that cannot get its locks is an error.
};

// Call these outside any transaction. They commit as they go, and what is done stays done if they throw.

// An error names the table, and is recorded for firn.tables.
void MaintainTable(Oid relid, const MaintenanceMode& mode);

// Deletes the files of dropped tables that are past the DeletionHorizon. A table that fails gets a warning, and another
// try the next time.
void DeleteDroppedTables(const MaintenanceMode& mode);

}  // namespace firn
