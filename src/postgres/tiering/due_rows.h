#pragma once

#include <functional>
#include <optional>
#include <string>

#include "postgres/buffer/flush_request.h"
#include "postgres/tiering/range_partitions.h"

// The rows of a table that is tiered in place which are older than its policy's cutoff. They move in a pass over the
// heap, each step of which is a flush (buffer/flush.h) and a transaction of its own. So a pass that is cut short loses
// nothing, and the next takes what is left.
namespace firn {

// The table's time_column.
RangeKey TimeKeyOf(Relation table);

// Gives the cutoff for a step, in its transaction. With none, no row is due.
using Cutoff = std::function<std::optional<int64_t>(Relation)>;

struct Pass {
  FlushAttempt attempt = FlushAttempt::kDone;  // Any other says which lock has stopped it.
  int64_t rows = 0;
};
// Call it outside any transaction. `after_step` gets the milliseconds that each step took.
Pass MoveDueRows(Oid relid, const Cutoff& cutoff, const std::function<void(long)>& after_step);

struct DueCounts {
  int64_t waiting = 0;
  int64_t unstorable = 0;
  std::string first_reason;  // Why one of those cannot move.
};
// Reads the whole heap.
DueCounts CountDueRows(Relation table, int64_t cutoff);

// Deletes the oldest of the rows before `cutoff`, as the table's owner would. Returns whether there may be more.
bool DeleteExpiredRows(Relation table, int64_t cutoff);

}  // namespace firn
