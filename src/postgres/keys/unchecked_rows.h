#pragma once

// A row that goes straight to a file gets no index entry, and no other transaction can see it before the commit. So its
// writer keeps all other new keys out of the table (LockAllKeys), and checks its own together when the statement ends.

#include "postgres/table/layout.h"

namespace firn {

// Whether a large statement's rows may go to files, or must go on through the buffer. It waits only briefly.
bool MayLeaveKeysUnchecked(Relation table, CommandId command);

// Call it before `command` puts rows into files of the connection's branch. It does nothing for a table with no key.
// With `covers_later`, the check of the statements inside it waits for its end too.
void ExpectUncheckedRows(Relation table, const TableLayout& layout, CommandId command, bool covers_later = false);

// Whether such a check of main comes when `command` ends. It covers the buffered rows too. A statement that runs inside
// that one, as in a trigger, must get its own errors.
bool WillCheckKeys(Oid relid, CommandId command);

// Checks the rows of `command` and later ones.
void CheckUncheckedRows(CommandId command);

// For that subtransaction and those begun inside it.
void ForgetUncheckedRows(SubTransactionId subtransaction);

}  // namespace firn
