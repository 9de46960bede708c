#pragma once

#include "postgres/pg/server.h"

namespace firn {

struct MaintenanceMode {
  bool is_worker = false;  // It goes by thresholds, and waits for no lock.
  bool is_full = false;
  bool is_verbose = false;
  bool skips_locked = false;
};

// Call these outside any transaction. They commit as they go, and what is done stays done if they throw.

// Compacts, expires, and deletes the files that are due. An error names the table, and is recorded for
// firn.tables.
void MaintainTable(Oid relid, const MaintenanceMode& mode);

// A table that fails gets a warning, and another try the next time.
void PurgeDroppedTables(const MaintenanceMode& mode);

}  // namespace firn
