#include "common/process_memory.h"

#include <fcntl.h>
#include <array>
#include <cstdio>

namespace firn {

ProcessMemory::ProcessMemory(const std::string& process)
    : statm_(open(("/proc/" + process + "/statm").c_str(), O_RDONLY | O_CLOEXEC)) {}

ProcessMemory::Usage ProcessMemory::Now() const {
  std::array<char, 256> text{};
  long resident = 0;
  long shared = 0;
  if (pread(statm_.get(), text.data(), text.size() - 1, 0) <= 0 ||
      std::sscanf(text.data(), "%*d %ld %ld", &resident, &shared) != 2) {
    return {};
  }
  const long page_bytes = sysconf(_SC_PAGESIZE);
  return {resident * page_bytes, (resident - shared) * page_bytes};
}

}  // namespace firn
