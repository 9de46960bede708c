#include "engine/server/housekeeping.h"

#include <fcntl.h>
#include <malloc.h>
#include <chrono>
#include <mutex>

#include "common/descriptor.h"
#include "protocol/frame.h"

namespace firn::engine {
namespace {

constexpr auto kTrimInterval = std::chrono::seconds(5);

// A failure only leaves them stale.
void PublishCounters(Engine& engine) {
  static std::mutex mutex;
  static const Descriptor file(open(protocol::kCountersFile, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  static protocol::EngineCounters published;
  const std::lock_guard lock(mutex);
  const protocol::EngineCounters now{
      static_cast<int64_t>(engine.data_files.disk_bytes()),
      static_cast<int64_t>(engine.metadata.cached_bytes() + engine.deleted_positions.used_bytes())};
  if (now != published && pwrite(file.get(), &now, sizeof now, 0) == sizeof now) published = now;
}

// Each connection's thread leaves its own arena at its peak.
void TrimHeap() {
  static std::atomic<std::chrono::steady_clock::time_point> last;
  const auto now = std::chrono::steady_clock::now();
  if (auto seen = last.load(); now - seen > kTrimInterval && last.compare_exchange_strong(seen, now)) malloc_trim(0);
}

}  // namespace

void KeepHouse(Engine& engine) {
  engine.database.ForgetOldFiles(engine.FooterBudget());
  PublishCounters(engine);
  TrimHeap();
}

}  // namespace firn::engine
