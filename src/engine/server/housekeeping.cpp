#include "engine/server/housekeeping.h"

#include <fcntl.h>
#include <mutex>

#include "common/descriptor.h"
#include "protocol/frame.h"

namespace firn::engine {
namespace {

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

}  // namespace

void KeepHouse(Engine& engine) {
  engine.database.ForgetOldFooters(engine.FooterBudget());
  PublishCounters(engine);
}

}  // namespace firn::engine
