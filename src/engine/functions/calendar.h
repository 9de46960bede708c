#pragma once

// The proleptic Gregorian calendar, on microseconds from 1970. They are 128 bits wide, so that no step overflows.

#include <optional>
#include <string_view>

#include "protocol/engine_values.h"

namespace firn::engine {

// A time zone in the form of protocol/engine_values.h; UTC when empty.
class Zone {
 public:
  explicit Zone(std::string_view periods) : periods_(periods) {}

  // In microseconds, east of Greenwich.
  int64_t OffsetAt(Int128 instant) const;
  // As PostgreSQL does, it takes a skipped local time at the offset before, and a repeated one at the offset after.
  int64_t OffsetOfLocal(Int128 local) const;

 private:
  protocol::ZonePeriod Period(size_t index) const;
  // Moves `seconds` into the years that the periods cover.
  size_t Find(int64_t& seconds) const;

  std::string_view periods_;
};

Int128 AddMonths(Int128 local, int32_t months);
Int128 Truncate(Int128 local, protocol::TimeField field);

// Seconds and milliseconds come as microseconds. It takes no epoch.
int64_t Extract(Int128 local, protocol::TimeField field);

}  // namespace firn::engine
