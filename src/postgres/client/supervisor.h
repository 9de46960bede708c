#pragma once

#include <atomic>
#include <cstdint>

namespace firn {

// Registers the background worker that starts firn-engine and firn-rest, restarts them and stops them with the server.
void RegisterEngineSupervisor();

// Written by that worker, and seen by all processes.
struct EngineProcess {
  std::atomic<int> pid = 0;  // 0 once its end has been noticed.
  std::atomic<int64_t> started_at = 0;
  std::atomic<int64_t> starts = 0;
};

const EngineProcess& CurrentEngineProcess();

}  // namespace firn
