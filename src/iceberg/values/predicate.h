#pragma once

#include <vector>

#include "iceberg/values/schema.h"

namespace firn::iceberg {

// A filter in the form that file statistics can judge. Comparisons have PostgreSQL's meaning: NULL matches
// none, NaN is the largest float, -0 equals 0. Text is compared by bytes.
struct Predicate {
  enum class Op : uint8_t {
    kAnd,  // Of no operands: true.
    kOr,
    kUnknown,  // Stands for a condition that statistics cannot judge.
    kIsNull,
    kNotNull,
    kIn,  // Equality is kIn with one value.
    kNotIn,
    kLess,
    kLessOrEqual,
    kGreater,
    kGreaterOrEqual,
  };

  Op op = Op::kAnd;
  FieldId field = 0;
  std::vector<Literal> values;
  std::vector<Predicate> operands;

  FIRN_FIELDS(op, field, values, operands)
};

}  // namespace firn::iceberg
