#include "postgres/maintenance/vacuum.h"

#include <algorithm>

#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/records.h"
#include "postgres/maintenance/heap_vacuum.h"
#include "postgres/maintenance/table_maintenance.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/statement_context.h"

namespace firn {
namespace {

bool IsOn(const VacuumStmt* statement, std::string_view name, bool otherwise = false) {
  DefElem* option = FindDefElem(statement->options, name);
  return option != nullptr ? Pg(defGetBoolean, option) : otherwise;
}

bool OwnsDatabase() { return Pg(object_ownercheck, DatabaseRelationId, MyDatabaseId, GetUserId()); }

// The Iceberg tables that the statement covers and the user may vacuum. PostgreSQL's own part warns of the others.
std::vector<Oid> TablesOf(const VacuumStmt* statement) {
  std::vector<Oid> tables = statement->rels == NIL ? AllIcebergTables() : std::vector<Oid>();
  for (const VacuumRelation* named : Each<VacuumRelation>(statement->rels)) {
    const Oid relid = FindRelation(named->relation);
    if (!OidIsValid(relid)) continue;
    List* family = named->relation->inh ? Pg(find_all_inheritors, relid, NoLock, static_cast<List**>(nullptr))
                                        : Pg(lappend_oid, NIL, relid);
    std::ranges::copy(EachOid(family), std::back_inserter(tables));
  }
  std::erase_if(tables, [](Oid relid) { return !IsIceberg(relid) || !(OwnsDatabase() || MayMaintain(relid)); });
  return tables;
}

// Whether PostgreSQL refuses one of the options together with FULL. Such a statement keeps FULL, to get that error.
bool ConflictsWithFull(const VacuumStmt* statement) {
  DefElem* parallel = FindDefElem(statement->options, "parallel");
  return (parallel != nullptr && parallel->arg != nullptr && Pg(defGetInt32, parallel) > 0) ||
         (FindDefElem(statement->options, "buffer_usage_limit") != nullptr && !IsOn(statement, "analyze")) ||
         IsOn(statement, "disable_page_skipping") || !IsOn(statement, "process_toast", true);
}

// On an Iceberg table, PostgreSQL's VACUUM FULL would lock out readers only to swap an empty file. So PostgreSQL runs
// the statement twice: as it is for the other tables that it names, and without FULL for the Iceberg tables.
void RunWithoutFull(VacuumStmt* statement, const std::function<void()>& run) {
  List* ours = NIL;
  List* others = NIL;
  for (VacuumRelation* named : Each<VacuumRelation>(statement->rels)) {
    List*& list = NamesIcebergTable(named->relation) ? ours : others;
    list = Pg(lappend, list, named);
  }
  if (ours == NIL || ConflictsWithFull(statement)) {
    run();
    return;
  }
  statement->rels = others;
  if (others != NIL) run();
  statement->rels = ours;
  FindDefElem(statement->options, "full")->arg = AsNode(Pg(makeInteger, 0));
  run();
}

// A table that fails does not stop the others. If the statement names its tables, the first error is thrown at the end.
// Any other error becomes a warning.
void MaintainTables(const std::vector<Oid>& tables, const MaintenanceMode& mode, bool are_named) {
  std::optional<Error> failure;
  for (const Oid relid : tables) {
    try {
      if (!mode.skips_locked) GiveBackHeapSpace(relid);
      MaintainTable(relid, mode);
    } catch (const Error& error) {
      if (error.code == sqlstate::kQueryCanceled || IsTransactionOrTransactionBlock()) throw;
      if (are_named && !failure) {
        failure = error;
      } else {
        InOwnTransaction([&] { Tell(WARNING, error); });
      }
    }
  }
  if (failure) throw *std::move(failure);
}

}  // namespace

void RunVacuum(VacuumStmt* statement, const std::function<void()>& run) {
  const bool are_named = statement->rels != NIL;
  CurrentStatement().vacuums_database = !are_named;
  if (!statement->is_vacuumcmd || !IsExtensionInstalled() || IsOn(statement, "only_database_stats") ||
      !IsOn(statement, "process_main", true)) {
    run();
    return;
  }
  const MaintenanceMode mode{.is_full = IsOn(statement, "full"),
                             .is_verbose = IsOn(statement, "verbose"),
                             .skips_locked = IsOn(statement, "skip_locked")};
  const std::vector<Oid> tables = TablesOf(statement);
  const bool deletes_dropped = !are_named && OwnsDatabase();
  if (mode.is_full) {
    RunWithoutFull(statement, run);
  } else {
    run();
  }
  if (tables.empty() && !deletes_dropped) return;

  // Maintenance runs its own transactions. PostgreSQL expects one to be open when the statement returns or fails.
  Pg(CommitTransactionCommand);
  try {
    MaintainTables(tables, mode, are_named);
    if (deletes_dropped) DeleteDroppedTables(mode);
  } catch (...) {
    if (!IsTransactionOrTransactionBlock()) Pg(StartTransactionCommand);
    throw;
  }
  Pg(StartTransactionCommand);
}

}  // namespace firn
