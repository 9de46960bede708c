#include "postgres/tiering/archive_rows.h"

#include "postgres/keys/foreign_keys.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/clamp.h"
#include "postgres/table/row_codec.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/transaction/transaction.h"

namespace firn {

ArchiveRows::ArchiveRows(Relation source, Relation archive)
    : archive_(archive),
      layout_(LayoutOf(archive)),
      numbers_(MatchColumns(source, archive)),
      state_(Pg(CreateExecutorState)) {
  // To describe a failing row, ExecConstraints looks in the range table for the columns that the user may see.
  SetRangeTable(state_, layout_->relid);
  CheckBreaksNoForeignKey(archive, "move rows to", /*adds_rows=*/true, /*removes_rows=*/false);
  ExpectUncheckedRows(archive, *layout_, Pg(GetCurrentCommandId, true));
  Pg(CommandCounterIncrement);
  Pg([&] {
    target_ = makeNode(ResultRelInfo);
    InitResultRelInfo(target_, archive, 1, nullptr, 0);
    source_slot_ = table_slot_create(source, &state_->es_tupleTable);
    archive_slot_ = table_slot_create(archive, &state_->es_tupleTable);
  });
}

ArchiveRows::~ArchiveRows() {
  if (std::uncaught_exceptions() != exceptions_) return;  // The abort frees it all.
  ExecResetTupleTable(state_->es_tupleTable, false);
  FreeExecutorState(state_);
}

// Calls `write` with the archive's form of the source row. If Iceberg cannot store one of its values and the archive
// clamps such values, calls it again with the clamped row.
auto ArchiveRows::Write(const auto& write) {
  Pg([&] {
    ResetPerTupleExprContext(state_);
    slot_getallattrs(source_slot_);
    ExecClearTuple(archive_slot_);
    for (size_t i = 0; i < numbers_.size(); ++i) {
      archive_slot_->tts_isnull[i] = numbers_[i] == InvalidAttrNumber || source_slot_->tts_isnull[numbers_[i] - 1];
      archive_slot_->tts_values[i] = archive_slot_->tts_isnull[i] ? 0 : source_slot_->tts_values[numbers_[i] - 1];
    }
    ExecStoreVirtualTuple(archive_slot_);
    if (archive_->rd_att->constr != nullptr) ExecConstraints(target_, archive_slot_, state_);
  });
  const InContext scope(GetPerTupleMemoryContext(state_));
  try {
    return write(archive_slot_);
  } catch (const UnstorableRow&) {
    if (!layout_->options.clamp) throw;
  }
  return write(ClampRow(archive_, *layout_, archive_slot_));
}

void ArchiveRows::AppendTo(protocol::Batch& batch) {
  Write([&](TupleTableSlot* row) { AppendRow(*layout_, row, std::nullopt, batch); });
}

uint64_t ArchiveRows::Insert() {
  return Write([&](TupleTableSlot* row) {
    return PendingForWrite(*layout_).Insert(layout_, row, std::nullopt, Pg(GetCurrentCommandId, true),
                                            /*number_is_kept=*/true);
  });
}

}  // namespace firn
