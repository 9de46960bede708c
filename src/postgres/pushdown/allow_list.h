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
    kDivision,    // Of integers: it cannot fail if the divisor is a positive constant.
    kLike,
    kTimeField,    // Its first argument is a constant unit, such as 'month'.
    kTimeCast,     // Between dates and timestamps. With two arguments, the first is a constant time zone.
    kTimeFormat,   // Its second argument is a constant format.
    kTimeText,     // A type's output, which `sql` gives under a DateStyle of ISO.
    kPrefix,       // A test for a prefix.
    kRegex,        // Its second argument is a constant regular expression. `sql` says what is done with it.
    kSet,          // It returns the elements of the list that `sql` gives.
    kTypmod,       // A cast to a length or a precision.
    kContainment,  // Of arrays.
    kJsonPath,     // Its second argument is a constant path.
    kConcat,
  };

  Kind kind = Kind::kPlain;
  // A template. Its placeholders are:
  //   @0, @1, ...  the arguments. A numeric is a BLOB, and a date or timestamp is days or microseconds since 1970.
  //                The result has the same forms.
  //   @z, @u       the table of the session's time zone, and an empty one for a timestamp without time zone.
  //   @U, @L       the collation's tables for upper and lower case.
  std::string sql;
  // Whether some arguments raise an error. Such a call must not be evaluated for rows that PostgreSQL would skip.
  bool can_fail = false;
  bool searches_text = false;  // It needs a deterministic collation.
};

// Null for a function that has no exact translation.
const Allowed* FindAllowed(Oid function);

// The names of the aggregates and window functions that translate, at least for some types of argument.
const std::vector<std::string>& AllowedAggregates();
const std::vector<std::string>& AllowedWindowFunctions();

// The SQL operator, such as "<", for an operator of PostgreSQL's default comparisons. Throws NotPushable for any other.
const std::string& ComparisonOf(Oid operator_id);

std::vector<Oid> AllowedFunctions();

}  // namespace firn
