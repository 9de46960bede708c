#include "postgres/catalog/unpublishable.h"

#include <unistd.h>

#include "postgres/pg/pg_class.h"
#include "postgres/pg/sql.h"

extern "C" {
#include "catalog/dependency.h"
#include "commands/extension.h"
#include "commands/view.h"
#include "common/relpath.h"
#include "parser/analyze.h"
}

namespace firn {
namespace {

// initdb hands out the OIDs from FirstUnpinnedObjectId upward, and nothing else uses them. The highest is thus the
// likeliest to be free in the next major version too, where pg_upgrade asks for the same one.
Oid FreeReservedOid() {
  const char* folder = Pg(GetDatabasePath, MyDatabaseId, MyDatabaseTableSpace);
  for (Oid relid = FirstNormalObjectId - 1; relid >= FirstUnpinnedObjectId; --relid) {
    // A new table's file is named by its OID, and a dropped one's stays until the next checkpoint.
    const bool has_file = access(std::format("{}/{}", folder, relid).c_str(), F_OK) == 0;
    if (!has_file && Pg(get_rel_name, relid) == nullptr) return relid;
  }
  throw Error(sqlstate::kNotInPrerequisiteState, "could not find a free OID for a table of extension pg_firn", {},
              "Run CHECKPOINT, and try again.");
}

}  // namespace

void TurnIntoMaterializedView(Oid relid, const std::string& query) {
  Pg(LockRelationOid, relid, AccessExclusiveLock);
  SetPgClassColumn(relid, Anum_pg_class_relkind, CharGetDatum(RELKIND_MATVIEW));
  RawStmt* parsed = ParseSql(query);
  const char* text = ToServerText(query);
  Pg([&] {
    StoreViewQuery(relid, parse_analyze_fixedparams(parsed, text, nullptr, 0, nullptr), /*replace=*/false);
    CommandCounterIncrement();
  });
}

void CreateTableWithReservedOid(const std::string& name, Oid model) {
  const OpenRelation like(model, AccessShareLock);
  const char* relname = ToServerText(name);
  const Oid relid = FreeReservedOid();
  Pg([&] {
    heap_create_with_catalog(relname, RelationGetNamespace(like.get()), /*reltablespace=*/InvalidOid, relid,
                             /*reltypeid=*/InvalidOid, /*reloftypeid=*/InvalidOid, like->rd_rel->relowner,
                             HEAP_TABLE_AM_OID, CreateTupleDescCopy(RelationGetDescr(like.get())),
                             /*cooked_constraints=*/NIL, RELKIND_RELATION, RELPERSISTENCE_PERMANENT,
                             /*shared_relation=*/false, /*mapped_relation=*/false, ONCOMMIT_NOOP, /*reloptions=*/0,
                             /*use_user_acl=*/true, /*allow_system_table_mods=*/false, /*is_internal=*/false,
                             /*relrewrite=*/InvalidOid, /*typaddress=*/nullptr);
    CommandCounterIncrement();
  });
}

bool AreOwnTablesUnpublishable() {
  return Pg([] {
    return get_rel_relkind(get_relname_relid("table_pointers", get_namespace_oid("firn", false))) == RELKIND_MATVIEW;
  });
}

bool SkipRefreshOfOwnTable(const Node* statement) {
  const auto* refresh = FIRN_AS(RefreshMatViewStmt, statement);
  if (refresh == nullptr) return false;
  // The relation's kind is not asked for: an update of the extension could change it before PostgreSQL has its lock.
  const Oid relid = FindRelation(refresh->relation);
  const Oid extension = Pg(get_extension_oid, "pg_firn", /*missing_ok=*/true);
  if (!OidIsValid(extension) || Pg(getExtensionOfObject, RelationRelationId, relid) != extension) return false;
  Notice("skipping " + TableName(relid) + ", which pg_firn keeps up to date itself");
  return true;
}

}  // namespace firn
