#pragma once

#include <optional>
#include <vector>

#include "common/fields.h"
#include "postgres/pg/server.h"

// Most statements of an application want recent rows, and even to prepare a scan of the archive would take longer than
// they do. So where a plan appends archived rows to heap's, a gate stands in for that branch. When it runs, it compares
// the statement's conditions with the archive's bounds, and only if a row may match is the branch translated and
// started.
//
// Under a MergeAppend, the gate first returns a made-up row with the archive's bound on the sort key. The merge asks
// for the next row only once heap's rows have reached that bound, and a LIMIT mostly ends it before. A node above drops
// that row.
namespace firn {

struct GateSpec {
  // `column strategy value`, where the value is the expression at the same place in the node's custom_exprs.
  struct Condition {
    AttrNumber attnum = InvalidAttrNumber;
    StrategyNumber strategy = InvalidStrategy;
    Oid compare = InvalidOid;  // The B-tree's function.
    bool is_list = false;
    bool reads_local_time = false;  // The column has no time zone, and the value has one.
    FIRN_FIELDS(attnum, strategy, compare, is_list, reads_local_time)
  };
  struct Order {
    AttrNumber attnum = InvalidAttrNumber;
    int32 slot_index = 0;
    bool is_descending = false;
    bool nulls_first = false;
    bool has_more_keys = false;
    FIRN_FIELDS(attnum, slot_index, is_descending, nulls_first, has_more_keys)
  };

  Index range_table_index = 0;
  bool files_only = false;  // Otherwise the branch returns the rows of a write buffer too.
  bool scans_only = false;  // Nothing above the scan may be pushed down.
  std::vector<Condition> conditions;
  std::optional<Order> order;
  FIRN_FIELDS(range_table_index, files_only, scans_only, conditions, order)
};

// Whether the plan is an Append or MergeAppend of both heap's rows and an Iceberg table's.
bool AppendsArchive(const PlannedStmt* statement, Plan* plan);

// Whether the plan's first rows come from such a node, in the order of an index of the heap.
bool ReadsHeapInOrder(const PlannedStmt* statement, Plan* plan);

// No branch of `append` need give more rows than the Limit right above it takes, so the sorted ones get a Limit too.
void PassLimitDown(const Limit* limit, Plan* append);

// Puts gates before the branches for which that pays. Returns what is to take the place of `append`.
Plan* AddGates(const PlannedStmt* statement, Plan* append, bool scans_only);

}  // namespace firn
