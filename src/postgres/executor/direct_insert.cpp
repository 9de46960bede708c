#include "postgres/executor/direct_insert.h"

#include "common/text.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/client/write_stream.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/pushdown/operand.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/transaction.h"

namespace firn {

Oid DirectInsertTarget(const ModifyTableState* insert) {
  const ResultRelInfo& target = *insert->resultRelInfo;
  Relation table = target.ri_RelationDesc;
  const TupleConstr* constraints = table->rd_att->constr;
  const bool checks_rows = constraints != nullptr && ComputesForEachRow(*constraints);
  const bool is_plain = insert->operation == CMD_INSERT && IsIceberg(table) && !table->rd_rel->relispartition &&
                        !checks_rows && target.ri_TrigDesc == nullptr && target.ri_WithCheckOptions == NIL &&
                        target.ri_returningList == NIL;
  return is_plain ? RelationGetRelid(table) : InvalidOid;
}

bool PrepareDirectInsert(Oid relid, const CustomScanState* node, const EnginePlan& plan, const RowMaker& maker,
                         protocol::QueryRequest& request) {
  const OpenRelation table(relid, NoLock);
  const SharedLayout layout = LayoutOf(table.get());
  if (node->ss.ps.plan->qual != NIL || !layout->is_registered() || AlwaysUsesBuffer(table.get(), *layout)) return false;
  // The choice is made before any row is known, so it goes by the planner's estimate.
  const bool is_insert = node->ss.ps.state->es_plannedstmt->commandType == CMD_INSERT;
  if (is_insert && UsesBuffer(*layout) && node->ss.ps.plan->plan_rows <= kLargeStatementRows) return false;
  std::vector<std::string> columns;
  for (size_t i = 0; i < layout->codecs.size(); ++i) {
    const Codec& codec = layout->codecs[i];
    // The engine's writer refuses NULL only in required fields. A column whose NOT NULL constraint is NOT VALID is not
    // one, so PostgreSQL must check its rows.
    if (layout->schema()[i].required != TupleDescAttr(table->rd_att, codec.number - 1)->attnotnull) return false;
    const Expr* value = get_tle_by_resno(node->ss.ps.plan->targetlist, codec.number)->expr;
    if (const auto* constant = FIRN_AS(Const, value); constant != nullptr && constant->constisnull) {
      columns.push_back(CastTo("NULL", codec.type));
      continue;
    }
    const auto* var = FIRN_AS(Var, value);
    if (var == nullptr || !plan.outputs.at(var->varattno - 1).is_storable) return false;
    const Codec& source = maker.CodecAt(var->varattno - 1);
    if (source.storage != codec.storage || source.type != codec.type) return false;
    columns.push_back(std::format("#{}", var->varattno));
  }
  const bool is_staged = !layout->options.design.sort_by.empty();
  CheckMayChangeRows(*layout);
  if (is_insert) {
    const CommandId command = node->ss.ps.state->es_output_cid;
    if (!MayLeaveKeysUnchecked(table.get(), command)) return false;
    ExpectUncheckedRows(table.get(), *layout, command);
  }
  request.sql = std::format("SELECT {} FROM ({})", Join(columns, ", "), request.sql);
  request.write = {NewestPointer(relid).metadata_location, layout->schema(),
                   is_staged ? protocol::WriteRequest::Purpose::kStaging : protocol::WriteRequest::Purpose::kData};
  return true;
}

void FinishDirectInsert(Oid relid, EState* state, const protocol::QueryRequest::Reply& reply) {
  const OpenRelation table(relid, NoLock);
  const SharedLayout layout = LayoutOf(table.get());
  int64_t rows = 0;
  for (const iceberg::DataFile& file : reply.written) rows += file.record_count;
  if (rows == 0) return;
  // Staged files are rewritten at commit, so a few rows still share a file with the transaction's others.
  const bool is_staged = !layout->options.design.sort_by.empty() || std::cmp_less(rows, WriteStream::kBatchRows);
  PendingForWrite(*layout).InsertFiles(
      reply.written, is_staged,
      state->es_plannedstmt->commandType == CMD_INSERT ? state->es_output_cid : Pg(GetCurrentCommandId, true));
  if (state->es_plannedstmt->canSetTag) state->es_processed += rows;
  Pg(pgstat_count_heap_insert, table.get(), PgStat_Counter{rows});
}

}  // namespace firn
