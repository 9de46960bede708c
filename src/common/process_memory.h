#pragma once

#include <cstdint>
#include <string>

#include "common/descriptor.h"

namespace firn {

// How much of a process is in memory. Its file stays open, so a look is cheap, and works when descriptors run out.
class ProcessMemory {
 public:
  struct Usage {
    int64_t resident_bytes = 0;
    int64_t private_bytes = 0;  // Without the program's own pages, which the system can drop.
  };

  // `process` is an id, or "self".
  explicit ProcessMemory(const std::string& process);

  // All 0 if the process has ended, or the system does not say.
  Usage Now() const;

 private:
  Descriptor statm_;
};

}  // namespace firn
