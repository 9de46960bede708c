// The view firn.engine. It asks the engine nothing, so it answers when that hangs or is down.

#include <fcntl.h>
#include <array>
#include <cstdio>

#include "common/descriptor.h"
#include "postgres/client/supervisor.h"
#include "postgres/sql/function.h"
#include "protocol/frame.h"

namespace firn {
namespace {

// Leaves `out` as it is where the file has no bytes.
void ReadStart(const std::string& path, void* out, size_t count) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file) std::ignore = read(file.get(), out, count);
}

// 0 for a process that has ended.
int64_t ResidentBytes(int pid) {
  std::array<char, 256> text{};
  ReadStart(std::format("/proc/{}/statm", pid), text.data(), text.size() - 1);
  long pages = 0;
  return std::sscanf(text.data(), "%*d %ld", &pages) == 1 ? pages * sysconf(_SC_PAGESIZE) : 0;
}

Datum EngineStatus(const Call& call) {
  const EngineLife& life = LifeOfEngine();
  const int pid = life.pid;
  const int64_t restarts = std::max<int64_t>(life.starts - 1, 0);
  const int64_t memory = pid != 0 ? ResidentBytes(pid) : 0;
  if (memory == 0) return call.ReturnRows({{{}, {}, restarts, {}, {}, {}}});
  protocol::EngineCounters counters;
  ReadStart(protocol::kCountersFile, &counters, sizeof counters);
  return call.ReturnRows({{int64_t{pid}, life.started_at.load(), restarts, memory, counters.disk_cache_bytes,
                           counters.metadata_cache_bytes}});
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(engine_status, EngineStatus)
