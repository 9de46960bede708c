#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Each sets its share of the table access method's callbacks.
void AddScanCallbacks(TableAmRoutine& routine);
void AddRowCallbacks(TableAmRoutine& routine);
void AddStorageCallbacks(TableAmRoutine& routine);
void AddSlotCallbacks(TableAmRoutine& routine);
void AddIndexBuildCallbacks(TableAmRoutine& routine);

// Call it after an update or a delete. A row in a file has no header in which RETURNING could find its xmax.
void NoteXmaxOfRemovedRow(Relation table, ItemPointerData tid);

}  // namespace firn
