// The folders that no database of this server uses, such as those of a dropped database. See docs/maintenance.md.

#include "common/text.h"
#include "postgres/catalog/dropped_databases.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/maintenance/folders_in_use.h"
#include "postgres/maintenance/steps.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

struct AbandonedTable {
  std::string folder;
  int64_t files = 0;
  int64_t bytes = 0;
  std::optional<TimestampTz> dropped_at;  // Set if only dropped databases of this server wrote there.

  std::vector<Call::Value> ToRow() const {
    return {folder, files, bytes, dropped_at ? Call::Value(*dropped_at) : Call::Value()};
  }
};

// Links and mounts can give a folder several paths, so it is known by its table's uuid, in which its name ends.
std::string UuidOfFolder(const std::string& folder) {
  constexpr size_t kUuidLength = 36;
  return folder.substr(folder.size() - std::min(folder.size(), kUuidLength));
}

std::string LocationToSearch(const Call& call) {
  Pg(PreventCommandDuringRecovery, "a search for abandoned tables");
  std::string location = call.IsNull(0) ? DefaultLocationPrefix() : call.Text(0);
  if (location.empty())
    throw Error(sqlstate::kNotInPrerequisiteState, "no location is set for Iceberg tables", {}, "Name one to search.");
  CheckMayWrite(location);
  return location;
}

std::vector<AbandonedTable> FindAbandonedTables(const std::string& location) {
  // A table that is being created is in no catalog yet. Whatever had ended by now is in what the databases say next.
  const protocol::EndedWriters writers = EndedWritersNow({});
  std::set<std::string> in_use;
  for (const std::string& folder : FoldersInUse()) in_use.insert(UuidOfFolder(folder));
  std::set<std::string> live_owners;
  for (const FormData_pg_database& database : AllDatabases()) live_owners.insert(OwnerIdOf(database.oid));
  const std::map<std::string, TimestampTz> dropped = DroppedDatabases();

  std::vector<AbandonedTable> tables;
  for (const std::string& folder : AskEngine(protocol::ListTableFoldersRequest{location}, {})) {
    if (in_use.contains(UuidOfFolder(folder))) continue;
    const auto contents = AskEngine(protocol::FolderRequest{folder}, {});
    bool is_new = false;
    bool is_known = !contents.is_given_away;
    TimestampTz dropped_at = DT_NOBEGIN;
    for (const auto& [owner, transaction] : contents.first_transactions) {
      const bool is_live = live_owners.contains(owner);
      is_new = is_new || (is_live && !writers.HasEnded(transaction));
      is_known = is_known && !is_live && dropped.contains(owner);
      if (is_known) dropped_at = std::max(dropped_at, dropped.at(owner));
    }
    // A folder with no file of pg_firn's is some other program's, whatever its name.
    if (is_new || contents.first_transactions.empty()) continue;
    tables.push_back({folder, contents.files, contents.bytes, is_known ? std::optional(dropped_at) : std::nullopt});
  }
  return tables;
}

Datum ListAbandonedTables(const Call& call) {
  std::vector<std::vector<Call::Value>> rows;
  for (const AbandonedTable& table : FindAbandonedTables(LocationToSearch(call))) rows.push_back(table.ToRow());
  return call.ReturnRows(rows);
}

Datum DeleteAbandonedTables(const Call& call) {
  Pg(PreventCommandIfReadOnly, "firn.delete_abandoned_tables()");
  const bool is_forced = DatumGetBool(call.Argument(1));
  if (is_forced && call.IsNull(0)) {
    throw Error(sqlstate::kInvalidParameterValue, "force needs a location",
                "It also deletes the tables of any other server that writes there.",
                "Name a folder that firn.abandoned_tables lists, or the folder above all that are to go.");
  }
  const TimestampTz retained_since = GetCurrentTimestamp() - FileRetentionSeconds() * USECS_PER_SEC;
  std::vector<std::vector<Call::Value>> rows;
  for (const AbandonedTable& table : FindAbandonedTables(LocationToSearch(call))) {
    if (!is_forced && table.dropped_at.value_or(DT_NOEND) > retained_since) {
      Notice("not deleting " + Quoted(table.folder),
             table.dropped_at ? "Its database was dropped less than firn.file_retention ago, so a backup may need it."
                              : "It is not known to be a dropped database's, so another server may be using it.");
      continue;
    }
    AskEngine(protocol::FolderRequest{table.folder, /*deletes=*/true}, {});
    Log(std::format("deleted {} files of an abandoned table in {}", table.files, Quoted(table.folder)));
    rows.push_back(table.ToRow());
  }
  return call.ReturnRows(rows);
}

}  // namespace
}  // namespace firn

FIRN_SQL_FUNCTION(abandoned_tables, ListAbandonedTables)
FIRN_SQL_FUNCTION(delete_abandoned_tables, DeleteAbandonedTables)
