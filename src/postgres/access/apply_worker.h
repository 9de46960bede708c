#pragma once

// To update or delete a row, a subscription's worker goes round the executor: it scans the table under a dirty
// snapshot, or through any index that looks fit, compares each row with the publisher's, and asks the match for its
// xmin.

#include "postgres/pg/server.h"

namespace firn {

// Sets the callbacks for slots and for index scans, which are refused in any other process.
void AddApplyCallbacks(TableAmRoutine& routine);

// Whether a scan under `snapshot` is such a search. If so, this locks the table's rows, as the executor hook would
// have.
bool BeginRowSearch(Relation table, Snapshot snapshot);

// For a search that has come to its end. Before version 18, PostgreSQL would pass over the change without a word.
void WarnOfMissingRow(Relation table);

}  // namespace firn
