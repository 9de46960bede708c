#pragma once

#include <atomic>
#include <cstdint>

namespace firn {

// Registers the background worker that starts firn-engine, restarts it and stops it with the server.
void RegisterEngineSupervisor();

// The program, which is installed beside this library. It jumps on an error.
char* EnginePath();

// Written by that worker, and seen by all processes.
struct EngineLife {
  std::atomic<int> pid = 0;  // 0 once its end has been noticed.
  std::atomic<int64_t> started_at = 0;
  std::atomic<int64_t> starts = 0;
};

const EngineLife& LifeOfEngine();

}  // namespace firn
