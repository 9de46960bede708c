#pragma once

#include <optional>

#include "iceberg/values/value_range.h"
#include "postgres/pushdown/archive_gate.h"
#include "postgres/table/layout.h"

namespace firn {

// What a gate (pushdown/archive_gate.h) can tell of its branch's rows, without running it.
class ArchiveBounds {
 public:
  struct Verdict {
    bool may_have_rows = true;
    std::optional<Datum> first_key;  // No row sorts before one that has this key.
  };

  ArchiveBounds(CustomScanState* node, GateSpec spec) : node_(node), spec_(std::move(spec)) {}

  // For the present values of the parameters.
  Verdict Judge();
  const GateSpec& spec() const { return spec_; }

 private:
  struct Range {
    bool may_have_nulls = true;
    bool may_have_values = true;
    std::optional<Datum> lower;
    std::optional<Datum> upper;
  };

  // Looks at what the statement's snapshot sees of the table.
  void Prepare();
  bool HasRowsOutsideFiles() const;
  Range RangeOf(AttrNumber attnum, int64_t margin) const;
  bool MayMeet(size_t condition) const;
  std::optional<Datum> FirstKey(const GateSpec::Order& order) const;

  CustomScanState* const node_;
  const GateSpec spec_;
  SharedLayout layout_;                   // Null until Prepare.
  std::optional<Verdict> fixed_verdict_;  // Set if the bounds do not decide it.
  std::string metadata_location_;
  List* values_ = NIL;  // ExprStates.
};

}  // namespace firn
