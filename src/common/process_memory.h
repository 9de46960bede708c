#pragma once

#include <cstdint>
#include <string>

#include "common/descriptor.h"

namespace firn {

// Reads a process's memory use from /proc/PID/statm. The file stays open, so a reading is cheap, and still works when
// file descriptors have run out.
class ProcessMemory {
 public:
  struct Usage {
    int64_t resident_bytes = 0;
    int64_t private_bytes = 0;  // Without file-backed and shared pages, such as the program's code.
  };

  // `process` is an id, or "self".
  explicit ProcessMemory(const std::string& process);

  // All 0 if the process has ended, or the system does not say.
  Usage Now() const;

 private:
  Descriptor statm_;
};

}  // namespace firn
