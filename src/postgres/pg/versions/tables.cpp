#include "postgres/pg/versions/tables.h"

extern "C" {
#include "parser/parse_relation.h"
}

namespace firn {

bool IsProvenNotNull(TupleDesc attributes, int index) {
#if PG_VERSION_NUM >= 180000
  return TupleDescCompactAttr(attributes, index)->attnullability == ATTNULLABLE_VALID;
#else
  return TupleDescAttr(attributes, index)->attnotnull;
#endif
}

bool ComputesForEachRow(const TupleConstr& constraints) {
#if PG_VERSION_NUM >= 180000
  if (constraints.has_generated_virtual) return true;
#endif
  return constraints.num_check > 0 || constraints.has_generated_stored;
}

Expr* EnforcedCondition([[maybe_unused]] Relation table, const ConstrCheck& check) {
  auto* condition = static_cast<Node*>(Pg(stringToNode, check.ccbin));
#if PG_VERSION_NUM >= 180000
  condition = check.ccenforced ? Pg(expand_generated_columns_in_expr, condition, table, 1) : nullptr;
#endif
  return reinterpret_cast<Expr*>(condition);
}

bool MayMaintain(Oid relid) {
#if PG_VERSION_NUM >= 170000
  return Pg(pg_class_aclcheck, relid, GetUserId(), AclMode{ACL_MAINTAIN}) == ACLCHECK_OK;
#else
  return Pg(object_ownercheck, RelationRelationId, relid, GetUserId());
#endif
}

void CheckPermissions(const PlannedStmt* statement) {
#if PG_VERSION_NUM >= 160000
  Pg(ExecCheckPermissions, statement->rtable, statement->permInfos, true);
#else
  Pg(ExecCheckRTPerms, statement->rtable, true);
#endif
}

void CheckInsertPermission(ParseState* parser, ParseNamespaceItem* table, Bitmapset* columns) {
  PlannedStmt statement{.rtable = parser->p_rtable};
#if PG_VERSION_NUM >= 160000
  RTEPermissionInfo* access = table->p_perminfo;
  statement.permInfos = parser->p_rteperminfos;
#else
  RangeTblEntry* access = table->p_rte;
#endif
  access->requiredPerms = ACL_INSERT;
  access->insertedCols = columns;
  CheckPermissions(&statement);
}

void SetRangeTable(EState* state, Oid relid) {
  Pg([&] {
    auto* entry = makeNode(RangeTblEntry);
    entry->rtekind = RTE_RELATION;
    entry->relid = relid;
#if PG_VERSION_NUM >= 160000
    List* permissions = NIL;
    addRTEPermissionInfo(&permissions, entry);
#endif
#if PG_VERSION_NUM >= 180000
    ExecInitRangeTable(state, lappend(NIL, entry), permissions, bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
    ExecInitRangeTable(state, lappend(NIL, entry), permissions);
#else
    ExecInitRangeTable(state, lappend(NIL, entry));
#endif
  });
}

void AskXminForOwnRows([[maybe_unused]] TupleTableSlotOps& operations) {
#if PG_VERSION_NUM >= 170000
  operations.is_current_xact_tuple = [](TupleTableSlot* slot) {
    bool is_null = false;
    return TransactionIdIsCurrentTransactionId(
        DatumGetTransactionId(slot_getsysattr(slot, MinTransactionIdAttributeNumber, &is_null)));
  };
#endif
}

void CountSequentialScan(Relation relation, int64_t rows) {
  Pg([&] { pgstat_count_heap_scan(relation); });
  if (relation->pgstat_info == nullptr) return;  // track_counts is off.
#if PG_VERSION_NUM >= 160000
  relation->pgstat_info->counts.tuples_returned += rows;
#else
  relation->pgstat_info->t_counts.t_tuples_returned += rows;
#endif
}

#if PG_VERSION_NUM >= 170000
double TakeSampledBlocks(ReadStream* stream) {
  double blocks = 0;
  BufferAccessStrategy strategy = nullptr;
  while (Pg(read_stream_next_block, stream, &strategy) != InvalidBlockNumber) ++blocks;
  return blocks;
}
#endif

}  // namespace firn
