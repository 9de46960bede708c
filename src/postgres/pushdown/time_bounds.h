#pragma once

// Files and row groups are skipped by comparisons of a bare column. A condition such as `ts::date = $1` compares
// something that is computed from one. Each step of that computation can be undone for a bound, which gives bounds on
// the column.

#include <optional>
#include <string>
#include <vector>

#include "iceberg/values/schema.h"
#include "postgres/pg/server.h"
#include "protocol/engine_values.h"

namespace firn {

// A date counts as its midnight, so a cast between a date and a timestamp needs no step of its own.
struct TimeStep {
  enum class Kind : uint8_t { kToLocal, kFromLocal, kTruncate, kYear };

  Kind kind = Kind::kTruncate;
  std::string argument;  // The unit of kTruncate. Or the zone's name, which is empty for the session's.

  bool operator==(const TimeStep&) const = default;
  FIRN_FIELDS(kind, argument)
};

using TimeSteps = std::vector<TimeStep>;  // From the column on.

// A value that `steps` make of a column of a scan.
struct DerivedTime {
  AttrNumber column = InvalidAttrNumber;
  std::string sql;
  iceberg::Type type;
  TimeSteps steps;
};

// The first or last microsecond, from 1970, of which `steps` may make something that is at least or at most `bound`.
// That is a microsecond too, or after kYear a year. None if it is too far off to tell.
std::optional<int64_t> UndoSteps(const TimeSteps& steps, int64_t bound, bool is_earliest);

}  // namespace firn
