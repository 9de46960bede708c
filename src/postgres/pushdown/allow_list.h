#pragma once

// Everything that is pushed down is listed here, and the differential tester takes its queries from this list.

#include <string>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// How a built-in function is translated.
struct Allowed {
  enum class Kind : uint8_t {
    kPlain,       // By `sql` alone.
    kComparison,  // `sql` is the operator.
    kDecimal,     // On DECIMALs where they are wide enough; `sql` is the operator.
    kToDecimal,   // From an integer.
    kDivision,    // Of integers: it cannot fail with a positive constant.
    kLike,
    kTimeField,    // Its first argument is a constant unit, such as 'month'.
    kZoned,        // Its first argument is a constant time zone.
    kTypmod,       // A cast to a length or a precision.
    kContainment,  // Of arrays.
    kJsonPath,     // Its second argument is a constant path.
    kConcat,
  };

  Kind kind = Kind::kPlain;
  // @0, @1, ... are the arguments: numerics as BLOBs, dates and timestamps as counts. @z is the session's time zone,
  // @u no zone, @U and @L the collation's case tables. The result comes back from the same forms.
  std::string sql;
  bool can_fail = false;
  bool searches_text = false;  // It needs a deterministic collation.
};

// Null for a function that has no exact translation.
const Allowed* FindAllowed(Oid function);

// The names of the aggregates and window functions that may have one.
const std::vector<std::string>& AllowedAggregates();
const std::vector<std::string>& AllowedWindowFunctions();

// The SQL operator, such as "<", for an operator of PostgreSQL's default comparisons. Throws NotPushable for any other.
const std::string& ComparisonOf(Oid operator_id);

std::vector<Oid> AllowedFunctions();

}  // namespace firn
