#pragma once

// The executor puts each new row into its table's indexes, and looks there for a key: for ON CONFLICT, and for the row
// that a subscription's worker is to change. It asks the table's access method about neither. So two callbacks of each
// index are replaced, in its relcache entry:
//
//   aminsert    makes no entry for a row in a file, and checks a new key against the files too.
//   amgettuple  also returns matches from the files, under a dirty snapshot. A plan that scans the index has
//               a second scan for the files.

#include "postgres/pg/server.h"

namespace firn {

// Call it after writing a row, before the executor gets to the indexes.
void WrapIndexes(Relation table);

// The next entries are those of this row, which an UPDATE has left its keys. Any other write forgets that.
void NoteKeepsKeys(const TupleTableSlot* row);

void AddIndexFetchCallbacks(TableAmRoutine& routine);

}  // namespace firn
