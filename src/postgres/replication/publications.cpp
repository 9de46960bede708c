#include "postgres/replication/publications.h"

#include "common/text.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/catalog/records.h"
#include "postgres/catalog/unpublishable.h"
#include "postgres/pg/support.h"
#include "postgres/table/options.h"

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

void CheckHasBuffer(Oid relid) {
  if (OptionList::Of(relid).IsOn(kWriteBufferOption, false) || Pg(get_rel_name, relid) == nullptr) return;
  throw Error(sqlstate::kSerializationFailure, "could not serialize access due to a concurrent change of a publication",
              "Iceberg table " + TableName(relid) + " would be published without a write buffer.",
              "Retry the transaction.");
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
    if (!IsBinaryUpgrade) std::ranges::for_each(PublishedIcebergTables(), CheckHasBuffer);
    Pg(PopActiveSnapshot);
    needs_check_at_commit = false;  // CheckPublications has set it again.
  });
}

}  // namespace

List* WithAncestors(Oid relid) {
  return Pg([&] { return lcons_oid(relid, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL); });
}

List* PublicationsOf(Oid relid) {
  if (Pg(get_rel_relkind, relid) == RELKIND_MATVIEW) return NIL;
  const List* family = WithAncestors(relid);
  return Pg([&] {
    List* found = GetAllTablesPublications();
    for (const Oid member : EachOid(family)) {
      found = list_concat(found, GetRelationPublications(member));
      found = list_concat(found, GetSchemaPublications(get_rel_namespace(member)));
    }
    return found;
  });
}

std::optional<std::string> FindPublicationOf(Oid relid) { return FirstPublication(PublicationsOf(relid)); }

std::set<Oid> PublishedIcebergTables() {
  std::set<Oid> tables;
  if (!IsExtensionInstalled() || !HasAnyPublication()) return tables;
  for (const Oid relid : AllIcebergTables()) {
    if (FindPublicationOf(relid)) tables.insert(relid);
  }
  return tables;
}

void CheckNotPublished(Oid relid, const char* action) {
  const auto publication = FindPublicationOf(relid);
  if (!publication) return;
  throw Error(sqlstate::kFeatureNotSupported,
              std::format("cannot {} table {} of publication {}", action, TableName(relid), Quoted(*publication)),
              "The change would not be in the write-ahead log, so subscribers would miss it.",
              "Use INSERT, UPDATE, DELETE or MERGE in PostgreSQL, or take the table out of the publication.");
}

void CheckPublications() {
  CheckPublicationsAtCommit();
  Pg(CommandCounterIncrement);
  if (IsExtensionInstalled() && HasAnyPublication()) CheckOwnTablesNotPublished();
}

void CheckPublicationsAtCommit() { needs_check_at_commit = true; }

void InstallPublicationCallback() { RegisterXactCallback(OnPublicationEvent, nullptr); }

}  // namespace firn
