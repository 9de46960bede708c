#include "postgres/catalog/dropped_databases.h"

#include <fstream>
#include <sstream>

#include "common/text.h"
#include "postgres/catalog/owner.h"
#include "postgres/pg/guard.h"

namespace firn {
namespace {

constexpr char kDroppedDatabasesFile[] = "pg_firn_dropped_databases";

}  // namespace

void NoteDroppedDatabase(Oid database) {
  std::ofstream file(kDroppedDatabasesFile, std::ios::app);
  // It starts the line, so that one which a crash has cut short spoils no other.
  file << std::format("\n{} {} {}.", database, OwnerIdOf(database), GetCurrentTimestamp()) << std::flush;
  if (file) return;
  Tell(WARNING, {sqlstate::kIoError,
                 "could not write to file " + Quoted(kDroppedDatabasesFile),
                 {},
                 "If the database had Iceberg tables, firn.delete_abandoned_tables will need force => true."});
}

std::map<std::string, TimestampTz> DroppedDatabases() {
  std::map<std::string, TimestampTz> dropped;
  std::ifstream file(kDroppedDatabasesFile);
  for (std::string line; std::getline(file, line);) {
    Oid database = InvalidOid;
    std::string owner;
    TimestampTz time = 0;
    if (!line.ends_with('.') || !(std::istringstream(line) >> database >> owner >> time)) continue;
    // A base backup copies the file, and the DROP may have failed on the server that wrote the line.
    if (owner == OwnerIdOf(database)) dropped[owner] = time;
  }
  return dropped;
}

}  // namespace firn
