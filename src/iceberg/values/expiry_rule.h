#pragma once

#include <cstdint>

#include "common/fields.h"

namespace firn::iceberg {

struct ExpiryRule {
  int64_t now_ms = 0;
  int64_t max_age_ms = 0;
  // Counts a snapshot's age from when it stopped being main's current one, not from its commit. Otherwise a mistaken
  // DELETE on a table that had long been idle could not be rolled back: the snapshot before it would expire at once.
  bool ages_from_replacement = false;
  bool keeps_only_refs = false;  // Overrides what a branch or the table asks to keep before its head.
  FIRN_FIELDS(now_ms, max_age_ms, ages_from_replacement, keeps_only_refs)
};

}  // namespace firn::iceberg
