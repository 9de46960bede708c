#include "postgres/pg/wait_events.h"

#include <array>

namespace firn {

uint32 WaitEventInfo(WaitEvent event) {
  static constexpr std::array kNames = {"FirnEngineQuery",       "FirnEngineWrite",    "FirnEngineCommit",
                                        "FirnEngineMaintenance", "FirnEngineMetadata", "FirnEngineStart",
                                        "FirnArchiveDelay",      "FirnPurgeDelay",     "FirnFlushDelay",
                                        "FirnLauncherMain",      "FirnRestWorkerMain", "FirnSupervisorMain"};
  static_assert(kNames.size() == static_cast<size_t>(WaitEvent::kSupervisorMain) + 1);
  static std::array<uint32, kNames.size()> infos{};
  const auto index = static_cast<size_t>(event);
  if (infos.at(index) == 0) infos.at(index) = WaitEventExtensionNew(kNames.at(index));
  return infos.at(index);
}

}  // namespace firn
