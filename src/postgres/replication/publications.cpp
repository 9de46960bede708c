#include "postgres/replication/publications.h"

#include "common/text.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/records.h"
#include "postgres/catalog/unpublishable.h"
#include "postgres/pg/support.h"

extern "C" {
#include "catalog/partition.h"
#include "catalog/pg_publication.h"
}

namespace firn {
namespace {

bool needs_check_at_commit = false;

std::optional<std::string> FirstPublication(const List* publications) {
  if (publications == NIL) return std::nullopt;
  return ToUtf8(Pg(get_publication_name, linitial_oid(publications), false));
}

bool HasAnyPublication() {
  const OpenRelation catalog(PublicationRelationId, AccessShareLock);
  return Pg([&] {
    SysScanDesc scan = systable_beginscan(catalog.get(), InvalidOid, false, nullptr, 0, nullptr);
    const bool found = systable_getnext(scan) != nullptr;
    systable_endscan(scan);
    return found;
  });
}

void CheckOwnTablesNotPublished() {
  if (AreOwnTablesUnpublishable()) return;
  const Oid schema = Pg(get_namespace_oid, "firn", false);
  auto publication = FirstPublication(Pg(GetAllTablesPublications));
  for (const Oid relid : EachOid(Pg(GetSchemaPublicationRelations, schema, PUBLICATION_PART_ROOT))) {
    if (!publication) publication = FindPublicationOf(relid);
  }
  if (!publication) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "publication " + Quoted(*publication) + " cannot cover the tables of extension pg_firn",
              "Subscribers would get this database's records of Iceberg tables, and none of those tables' changes.",
              "Run ALTER EXTENSION pg_firn UPDATE. From version 0.3 on, publications leave its tables out.");
}

void OnPublicationEvent(XactEvent event, void* /*argument*/) {
  if (!needs_check_at_commit) return;
  needs_check_at_commit = false;
  if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE) return;
  Enter([] {
    Pg(LockDatabaseObject, PublicationRelationId, InvalidOid, uint16{0}, ExclusiveLock);
    Pg(InvalidateCatalogSnapshot);
    Pg([] { PushActiveSnapshot(GetTransactionSnapshot()); });  // Catalog rows may be toasted.
    CheckPublications();
    Pg(PopActiveSnapshot);
    needs_check_at_commit = false;  // CheckPublications has set it again.
  });
}

}  // namespace

List* WithAncestors(Oid relid) {
  return Pg([&] { return lcons_oid(relid, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL); });
}

std::optional<std::string> FindPublicationOf(Oid relid) {
  if (Pg(get_rel_relkind, relid) == RELKIND_MATVIEW) return std::nullopt;
  const List* family = WithAncestors(relid);
  return FirstPublication(Pg([&] {
    List* found = GetAllTablesPublications();
    for (const Oid member : EachOid(family)) {
      found = list_concat(found, GetRelationPublications(member));
      found = list_concat(found, GetSchemaPublications(get_rel_namespace(member)));
    }
    return found;
  }));
}

void CheckNotPublished(Oid relid) {
  needs_check_at_commit = true;
  const auto publication = FindPublicationOf(relid);
  const char* name = publication ? Pg(get_rel_name, relid) : nullptr;
  if (name == nullptr) return;
  throw Error(sqlstate::kFeatureNotSupported,
              std::format("Iceberg table {} cannot be in publication {}", Quoted(ToUtf8(name)), Quoted(*publication)),
              "Its changes are not in the write-ahead log, so subscribers would miss them.",
              "Keep it out of published schemas and partitioned tables, or use a heap table. Another server can read "
              "it as a foreign table.");
}

void CheckPublications() {
  needs_check_at_commit = true;
  Pg(CommandCounterIncrement);
  if (!IsExtensionInstalled() || !HasAnyPublication()) return;
  CheckOwnTablesNotPublished();
  std::ranges::for_each(AllIcebergTables(), CheckNotPublished);
}

void InstallPublicationCallback() { RegisterXactCallback(OnPublicationEvent, nullptr); }

}  // namespace firn
