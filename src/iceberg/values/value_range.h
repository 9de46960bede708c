#pragma once

#include "iceberg/values/predicate.h"

namespace firn::iceberg {

// What a set of rows may hold in one column. The default allows any value.
struct ValueRange {
  // Widens it to hold the values of `other` too.
  void Add(const ValueRange& other);

  bool may_have_nulls = true;
  bool may_have_nans = true;
  bool may_have_values = true;  // Other than NULL and NaN.
  Literal lower;                // Bounds on those values, not always tight. NULL when unknown.
  Literal upper;

  FIRN_FIELDS(may_have_nulls, may_have_nans, may_have_values, lower, upper)
};

// Whether a lookup can use it: IS NULL, IN or an inequality, on a column whose stored values have one plain order.
bool IsKeyCondition(const Predicate& condition, const Type& type);

// Sorts the values of such a condition, and drops the NULLs, which match nothing.
void NormalizeKeyCondition(Predicate& condition);

// False if no value of the range can meet a condition that has been normalized.
bool MayMeet(const ValueRange& range, const Predicate& condition);

}  // namespace firn::iceberg
