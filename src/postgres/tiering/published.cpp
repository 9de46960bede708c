#include "postgres/tiering/published.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/pg/sql.h"
#include "postgres/pg/support.h"
#include "postgres/replication/publications.h"

extern "C" {
#include "catalog/partition.h"
#include "catalog/pg_publication.h"
}

namespace firn {
namespace {

// What follows REPLICA IDENTITY for `partition` to be like `model`. Empty if that has the default.
std::string IdentityLike(Relation model, Relation partition) {
  if (model->rd_rel->relreplident == REPLICA_IDENTITY_FULL) return "FULL";
  if (model->rd_rel->relreplident != REPLICA_IDENTITY_INDEX) return "";
  for (const Oid index : EachOid(Pg(RelationGetIndexList, model))) {
    if (!Pg(get_index_isreplident, index)) continue;
    const Oid parents = Pg(get_rel_relispartition, index) ? Pg(get_partition_parent, index, false) : index;
    for (const Oid family : {index, parents}) {
      if (const Oid own = Pg(index_get_partition, partition, family); OidIsValid(own))
        return "USING INDEX " + SqlIdentifier(NameOf(own));
    }
  }
  return "FULL";  // Only that partition has the index.
}

}  // namespace

void CheckMoveIsUnseen(Oid parent, Oid archive, bool is_attached) {
  List* of_parent = is_attached ? PublicationsOf(parent) : NIL;
  for (const Oid id : EachOid(Pg(list_concat_copy, of_parent, PublicationsOf(archive)))) {
    const Publication* publication = Pg(GetPublication, id);
    if (publication->pubviaroot && list_member_oid(of_parent, id)) continue;
    const std::string name = ToUtf8(publication->name);
    throw Error(
        sqlstate::kFeatureNotSupported,
        "cannot move rows of table " + TableName(parent) + " to or from an archive in publication " + Quoted(name),
        "Subscribers would know the archive by its own name, and never get the rows that move.",
        "Attach the archive, and publish the table with ALTER PUBLICATION " + SqlIdentifier(name) +
            " SET (publish_via_partition_root = true). Or use a separate archive that is in no publication.");
  }
}

void CopyReplicaIdentity(Oid parent, Oid partition) {
  std::string identity;
  for (const Oid relid : EachOid(Pg(find_all_inheritors, parent, NoLock, static_cast<List**>(nullptr)))) {
    const OpenRelation own(partition, NoLock);
    if (own->rd_rel->relreplident != REPLICA_IDENTITY_DEFAULT) return;
    if (const OpenRelation model(relid, AccessShareLock); model) identity = IdentityLike(model.get(), own.get());
    if (!identity.empty()) break;
  }
  if (!identity.empty()) ExecuteSql("ALTER TABLE " + QualifiedName(partition) + " REPLICA IDENTITY " + identity);
}

}  // namespace firn
