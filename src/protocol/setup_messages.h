#pragma once

#include <optional>
#include <string>

#include "common/error.h"

namespace firn::protocol {

// Writes a small file at a location, reads it, lists it and deletes it.
struct ProbeStoreRequest {
  enum class Step : uint8_t { kLocation, kWrite, kRead, kList, kDelete };
  struct Reply {
    std::string url;  // The location in its canonical spelling.
    Step last_step = Step::kLocation;
    std::optional<Error> failure;  // Of that step.
    FIRN_FIELDS(url, last_step, failure)
  };
  std::string location;
  FIRN_FIELDS(location)
};

}  // namespace firn::protocol
