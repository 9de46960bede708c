#include "postgres/ddl/indexes.h"

#include <algorithm>

#include "postgres/buffer/buffer_storage.h"
#include "postgres/ddl/sync.h"
#include "postgres/keys/index_key.h"
#include "postgres/replication/publications.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

[[noreturn]] void RefuseExclusion() {
  throw Error(sqlstate::kFeatureNotSupported, "Iceberg tables cannot have exclusion constraints",
              "Rows in files can be found only by equal or ordered values.",
              "Use a unique constraint, or keep the table USING heap.");
}

// A partition has its parent's indexes whether it needs them or not, and pg_dump makes those one by one.
bool MayGetBuffer(Relation table, bool is_unique) {
  return table->rd_rel->relkind == RELKIND_RELATION && (is_unique || !table->rd_rel->relispartition);
}

}  // namespace

void PrepareIndexCreation(const IndexStmt* statement) {
  if (!NamesIcebergTable(statement->relation)) return;
  if (statement->excludeOpNames != NIL) RefuseExclusion();
  const Oid relid = FindRelation(statement->relation);
  if (WantsBuffer(relid) || !Pg(object_ownercheck, RelationRelationId, relid, GetUserId())) return;
  {
    const OpenRelation table(relid, AccessShareLock);
    const bool gets_buffer = table && MayGetBuffer(table.get(), statement->unique) &&
                             (statement->unique || OptionList::Of(relid).Find(kWriteBufferOption) == nullptr);
    if (table) Pg(UnlockRelationOid, relid, AccessShareLock);
    if (!gets_buffer) return;
  }
  // Taking this lock later, on top of PostgreSQL's, could deadlock. CONCURRENTLY holds it only for its first
  // transaction, in which nothing is built.
  Pg(LockRelationOid, relid, AccessExclusiveLock);
  if (statement->concurrent) MarkChanged(relid, TableChange::kNewIndex);
}

void OnIndexBuild(Relation table, Relation index) {
  if (index->rd_index->indisexclusion) RefuseExclusion();
  if (index->rd_createSubid == InvalidSubTransactionId) return;
  const bool may_get_buffer = MayGetBuffer(table, index->rd_index->indisunique);
  MarkChanged(RelationGetRelid(table), may_get_buffer ? TableChange::kNewIndex : TableChange::kProperties);
}

bool NeedsBuffer(Relation table) {
  return table->rd_rel->relkind == RELKIND_RELATION &&
         (HasKey(table) || Pg(RelationGetFKeyList, table) != NIL || FindPublicationOf(RelationGetRelid(table)));
}

void TurnOnBufferForIndexes(Relation table, bool has_new_index) {
  const Oid relid = RelationGetRelid(table);
  OptionList options = OptionList::Of(relid);
  const bool is_wanted = has_new_index && options.Find(kWriteBufferOption) == nullptr &&
                         table->rd_rel->relkind == RELKIND_RELATION && Pg(RelationGetIndexList, table) != NIL;
  if (options.IsOn(kWriteBufferOption, false) || !(is_wanted || NeedsBuffer(table))) return;
  Pg(LockRelationOid, relid, AccessExclusiveLock);
  options.Set(kWriteBufferOption, "true");
  options.Store(relid);
}

void AddIndexesToDesign(Relation table, const TableLayout& layout, iceberg::TableDesign& design) {
  for (const Oid id : EachOid(Pg(RelationGetIndexList, table))) {
    const OpenRelation index(id, AccessShareLock);
    if (!index || index->rd_rel->relam != BTREE_AM_OID) continue;
    for (int i = 0; i < index->rd_index->indnkeyatts; ++i) {
      const std::optional<size_t> column = layout.Find(index->rd_index->indkey.values[i]);
      if (!column) continue;
      design.indexed_columns.push_back(layout.schema()[*column].id);
      if (index->rd_index->indisprimary) design.primary_key.push_back(layout.schema()[*column].id);
    }
  }
}

}  // namespace firn
