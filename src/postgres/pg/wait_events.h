#pragma once

// What pg_stat_activity shows while one of our processes waits. Before PostgreSQL 17, all of them show as "Extension".

#include "postgres/pg/server.h"

namespace firn {

enum class WaitEvent : uint8_t {
  kEngineQuery,
  kEngineWrite,
  kEngineCommit,
  kEngineMaintenance,
  kEngineMetadata,
  kEngineStart,
  kArchiveDelay,
  kPurgeDelay,
  kFlushDelay,
  kLauncherMain,
  kRestWorkerMain,
  kSupervisorMain,
};

// For WaitLatch and its kin. Call it through Pg.
uint32 WaitEventInfo(WaitEvent event);

}  // namespace firn
