#pragma once

// The proleptic Gregorian calendar, on microseconds from 1970. They are 128 bits wide, so that no step overflows.

#include <optional>
#include <string_view>

#include "protocol/engine_values.h"

namespace firn::engine {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;
inline constexpr int64_t kMicrosPerMinute = 60 * kMicrosPerSecond;

// A time zone in the form of protocol/engine_values.h; UTC when empty.
class Zone {
 public:
  explicit Zone(std::string_view periods) : periods_(periods) {}

  // In microseconds, east of Greenwich.
  int64_t OffsetAt(Int128 instant) const;
  // As in PostgreSQL, a local time that a transition skips gets the offset from before the transition, and one that
  // occurs twice gets the offset from after it.
  int64_t OffsetOfLocal(Int128 local) const;

 private:
  protocol::ZonePeriod Period(size_t index) const;
  // The index of the period that has `seconds`. A time from kZoneRepeatsAt on is first moved back, in place, by a
  // multiple of 400 years.
  size_t Find(int64_t& seconds) const;

  std::string_view periods_;
};

Int128 AddMonths(Int128 local, int32_t months);

// age(), of two local times. It is negative if `is_backward`, which their instants decide.
struct Age {
  int64_t months = 0;
  int64_t days = 0;
  int64_t micros = 0;
};
Age AgeBetween(Int128 end, Int128 start, bool is_backward);

// date_trunc. `field` is one that date_trunc accepts.
Int128 Truncate(Int128 local, protocol::TimeField field);

// EXTRACT, for any field but kEpoch. kSecond and kMillisecond are returned in microseconds, for the caller to scale.
int64_t Extract(Int128 local, protocol::TimeField field);

}  // namespace firn::engine
