// firn.adopt: a table becomes this database's, in place or as a copy. See docs/backups.md.

#include <set>

#include "common/text.h"
#include "postgres/catalog/deletion_queue.h"
#include "postgres/catalog/owner.h"
#include "postgres/ddl/sync.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/emptying.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// Adopting must work while the store cannot be reached.
void MarkOwner(Oid relid) {
  try {
    DiscardOnAbort({AskEngine(protocol::MarkOwnerRequest{FindDefinition(relid).value().folder}, FileTag())});
  } catch (const Error& error) {
    Tell(WARNING, {error.code, "could not mark the folder of " + TableName(relid) + ": " + error.message,
                   "Until this database writes to the table, its earlier owner's server may take it for abandoned."});
  }
}

void GiveOwnFiles(Oid relid) {
  const OpenRelation table(relid, NoLock);
  Pg(CheckTableNotInUse, table.get(), "firn.adopt()");
  CheckHasOnlyAdopted(relid);
  SyncChangedTables();
  const SharedLayout layout = LayoutOf(table.get());
  FlushInTransaction(relid);
  CommitAdoptedFilesEarly(*layout);
  const MetadataPointer pointer = LockPointer(relid);
  const protocol::CopyTableRequest request{pointer.metadata_location, pointer.refuses_outside_files(), layout->schema(),
                                           NewTableRequestFor(table.get(), *layout)};
  const protocol::TableVersion version = AskEngine(request, FileTag());
  DiscardOnAbort(version.new_files);

  const Definition old = FindDefinition(relid).value();
  SetOwner(relid, "");  // So that the dropped-table entry for the old folder never leads us to delete in it.
  UnregisterTable(relid);
  RegisterTable(relid, {request.place.uuid, version.folder, OwnerId(), old.schema, old.attnums}, version);
  ForceSyncCommit();
  Pg(CacheInvalidateRelcache, table.get());
}

// Takes over the dropped tables of the database that the user says is gone. Those of a still earlier database stay,
// since that one may be running and have the table.
void AdoptDroppedTables(const std::string& owner) { ReassignDroppedTables(owner, OwnerId()); }

Datum Adopt(const Call& call) {
  Pg(PreventCommandIfReadOnly, "firn.adopt()");
  const bool copies = DatumGetBool(call.Argument(1));
  std::set<std::string> predecessors;
  for (const Oid relid : call.IsNull(0) ? AllIcebergTables() : std::vector{call.Table(0)}) {
    const std::string owner = FindDefinition(relid).value_or(Definition{.owner = OwnerId()}).owner;
    // A registered table may still be in another catalog, so it must be named.
    if (call.IsNull(0) && (owner == OwnerId() || owner == kNoOwner || owner == kCatalogsOwn)) continue;
    predecessors.insert(owner);
    CheckOwner(relid);
    LockIcebergTable(relid, copies ? AccessExclusiveLock : ShareUpdateExclusiveLock);
    CheckNotRemote(relid, "adopt");
    if (copies) {
      GiveOwnFiles(relid);
    } else {
      SetOwner(relid, OwnerId());
      if (owner != OwnerId()) MarkOwner(relid);
    }
    ForgetLayouts();
  }
  if (call.IsNull(0) && !copies && Pg(superuser)) std::ranges::for_each(predecessors, AdoptDroppedTables);
  return 0;
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(adopt, Adopt)
