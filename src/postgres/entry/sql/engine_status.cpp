// The view firn.engine. It asks the engine nothing, so it answers when that hangs or is down.

#include <fcntl.h>

#include "common/descriptor.h"
#include "common/process_memory.h"
#include "postgres/client/supervisor.h"
#include "postgres/pg/sql_function.h"
#include "protocol/frame.h"

namespace firn {
namespace {

// All 0 until the engine has written them.
protocol::EngineCounters ReadCounters() {
  protocol::EngineCounters counters;
  const Descriptor file(open(protocol::kCountersFile, O_RDONLY | O_CLOEXEC));
  if (file) std::ignore = read(file.get(), &counters, sizeof counters);
  return counters;
}

Datum EngineStatus(const Call& call) {
  const EngineProcess& engine = CurrentEngineProcess();
  const int pid = engine.pid;
  const int64_t restarts = std::max<int64_t>(engine.starts - 1, 0);
  const int64_t memory = pid != 0 ? ProcessMemory(std::to_string(pid)).Now().resident_bytes : 0;
  if (memory == 0) return call.ReturnRows({{{}, {}, restarts, {}, {}, {}}});
  const protocol::EngineCounters counters = ReadCounters();
  return call.ReturnRows({{int64_t{pid}, engine.started_at.load(), restarts, memory, counters.disk_cache_bytes,
                           counters.metadata_cache_bytes}});
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(engine_status, EngineStatus)
