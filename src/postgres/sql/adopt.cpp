// firn.adopt: this database becomes the one that deletes a table's files. See docs/maintenance.md.

#include "postgres/catalog/owner.h"
#include "postgres/sql/function.h"
#include "postgres/transaction/direct_commit.h"

namespace firn {
namespace {

Datum Adopt(const Call& call) {
  for (const Oid relid : call.IsNull(0) ? AllIcebergTables() : std::vector{call.Table(0)}) {
    Pg(PreventCommandIfReadOnly, "firn.adopt()");
    LockIcebergTable(relid, ShareUpdateExclusiveLock);
    Definition definition = FindDefinition(relid).value();
    definition.owner = OwnerId();
    ReplaceDefinition(relid, definition);
  }
  ForgetLayouts();
  return 0;
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(adopt, Adopt)
