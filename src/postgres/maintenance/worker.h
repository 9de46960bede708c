#pragma once

namespace firn {

// Registers the launcher. While `autovacuum` is on, it runs a worker in each database in turn, every
// `autovacuum_naptime`.
void RegisterMaintenanceLauncher();

}  // namespace firn
