#pragma once

// The `partition_by` and `sort_by` options: lists such as `month(event_time), bucket(16, "User")` and
// `origin, delay DESC NULLS LAST`. Names follow SQL's rules for case and quotes.

#include <string>
#include <string_view>
#include <vector>

#include "iceberg/values/transform.h"

namespace firn::iceberg {

struct ColumnTerm {
  std::string column;
  Transform transform;       // Always identity in a sort order.
  bool descending = false;   // Sort orders only.
  bool nulls_first = false;  // Sort orders only.

  FIRN_FIELDS(column, transform, descending, nulls_first)
};

using ColumnTerms = std::vector<ColumnTerm>;

// These throw Error for bad syntax. Blank text is the empty list.
ColumnTerms ParsePartitionBy(std::string_view text);
ColumnTerms ParseSortBy(std::string_view text);

// Text that parses back to `terms`.
std::string FormatTerms(const ColumnTerms& terms);

// Throws Error unless every term names a column of `schema` that it can apply to, and none repeats another.
void CheckTerms(std::string_view option, const ColumnTerms& terms, const Schema& schema);

}  // namespace firn::iceberg
