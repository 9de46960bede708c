#pragma once

#include <utility>

#include "postgres/pg/support.h"

extern "C" {
#include "utils/rls.h"
}

namespace firn {

// Until the result is destroyed, a query from which row security would hide rows is an error instead.
[[nodiscard]] inline auto DemandAllRows() {
  return AtExit([was_on = std::exchange(row_security, false)] { row_security = was_on; });
}

}  // namespace firn
