#pragma once

// DROP DATABASE takes all record of its tables with it, and their files carry only a hash of their owner (owner.h). So
// a file in the data directory notes each dropped database's hash. It tells the folders that this server has left
// behind from those of another server that shares the location.

#include <map>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

// The DROP may still fail afterwards. A failure to write is only a warning.
void NoteDroppedDatabase(Oid database);

// When each was dropped, by its OwnerId.
std::map<std::string, TimestampTz> DroppedDatabases();

}  // namespace firn
