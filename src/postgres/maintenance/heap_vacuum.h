#pragma once

#include <functional>
#include <vector>

#include "postgres/pg/server.h"

// The space in a table's own heap. Call these outside any transaction.
namespace firn {

enum class VacuumOption {
  kSkipLocked,
  // With dead rows in under 2% of the pages, VACUUM skips the indexes, and so must leave those rows' line pointers. If
  // they are in the last pages, it then cannot cut off the empty pages before them. This option has it do the indexes.
  kIndexCleanup,
};

// PostgreSQL's VACUUM of these tables. The rows that were just removed are dead only once
// the statements that ran meanwhile have ended, so it waits that long for those first.
void VacuumAfterRemovals(const std::vector<Oid>& tables, int wait_ms, VacuumOption option);

// VACUUM can only cut empty pages off the end of a heap, but the rows that tiering has moved were at its start. So if
// much of a tiered table's heap is free after a VACUUM, this moves its last rows down, and vacuums again. It works in
// short transactions, and calls `after_step` with the milliseconds that each took. It does nothing for any other table.
void GiveBackHeapSpace(Oid relid, const std::function<void(long)>& after_step = [](long) {});

}  // namespace firn
