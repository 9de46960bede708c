#include "iceberg/values/value_range.h"

#include <algorithm>

namespace firn::iceberg {

void ValueRange::Add(const ValueRange& other) {
  may_have_nulls |= other.may_have_nulls;
  may_have_nans |= other.may_have_nans;
  if (!other.may_have_values) return;
  if (!may_have_values || IsNull(other.lower) || (!IsNull(lower) && other.lower < lower)) lower = other.lower;
  if (!may_have_values || IsNull(other.upper) || (!IsNull(upper) && upper < other.upper)) upper = other.upper;
  may_have_values = true;
}

bool IsKeyCondition(const Predicate& condition, const Type& type) {
  using enum Predicate::Op;
  const Predicate::Op op = condition.op;
  return !type.IsNested() && !type.IsFloating() &&
         (op == kIsNull || op == kIn || op == kLess || op == kLessOrEqual || op == kGreater || op == kGreaterOrEqual);
}

void NormalizeKeyCondition(Predicate& condition) {
  std::erase_if(condition.values, IsNull);
  std::ranges::sort(condition.values);
}

bool MayMeet(const ValueRange& range, const Predicate& condition) {
  using enum Predicate::Op;
  if (condition.op == kIsNull) return range.may_have_nulls;
  if (!range.may_have_values || condition.values.empty()) return false;
  const Literal& value = condition.values[0];
  const bool has_lower = range.lower.index() == value.index();
  const bool has_upper = range.upper.index() == value.index();
  switch (condition.op) {
    case kLess:
      return !has_lower || range.lower < value;
    case kLessOrEqual:
      return !has_lower || range.lower <= value;
    case kGreater:
      return !has_upper || range.upper > value;
    case kGreaterOrEqual:
      return !has_upper || range.upper >= value;
    default:
      const auto first = has_lower ? std::ranges::lower_bound(condition.values, range.lower) : condition.values.begin();
      return first != condition.values.end() && (!has_upper || *first <= range.upper);
  }
}

}  // namespace firn::iceberg
