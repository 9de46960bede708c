#pragma once

namespace firn {

// Registers the launcher, which runs a worker in each database in turn, every `autovacuum_naptime`. The worker runs
// the archive policies, and while `autovacuum` is on it maintains the tables.
void RegisterMaintenanceLauncher();

}  // namespace firn
