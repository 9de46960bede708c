#include "postgres/tiering/archive_rows.h"

#include "postgres/keys/unchecked_rows.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/clamp.h"
#include "postgres/table/row_codec.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/references.h"
#include "postgres/transaction/transaction.h"

namespace firn {

ArchiveRows::ArchiveRows(Relation source, Relation archive, KeyCheck keys)
    : archive_(archive),
      layout_(LayoutOf(archive)),
      numbers_(MatchColumns(source, archive)),
      state_(Pg(CreateExecutorState)) {
  // To describe a failing row, ExecConstraints looks in the range table for the columns that the user may see.
  SetRangeTable(state_, layout_->relid);
  CheckSatisfiesForeignKeys(RelationGetRelid(source), layout_->relid);
  if (keys == KeyCheck::kNeeded) ExpectUncheckedRows(archive, *layout_, Pg(GetCurrentCommandId, true));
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

void ArchiveRows::Convert() {
  Pg([&] {
    ResetPerTupleExprContext(state_);
    slot_getallattrs(source_slot_);
    ExecClearTuple(archive_slot_);
    for (size_t i = 0; i < numbers_.size(); ++i) {
      archive_slot_->tts_isnull[i] = numbers_[i] == InvalidAttrNumber || source_slot_->tts_isnull[numbers_[i] - 1];
      archive_slot_->tts_values[i] = archive_slot_->tts_isnull[i] ? 0 : source_slot_->tts_values[numbers_[i] - 1];
    }
    ExecStoreVirtualTuple(archive_slot_);
  });
}

// Calls `write` with the converted row. If Iceberg cannot store one of its values and the archive clamps such values,
// calls it again with the clamped row.
auto ArchiveRows::Store(const auto& write) {
  const InContext scope(GetPerTupleMemoryContext(state_));
  try {
    return write(archive_slot_);
  } catch (const UnstorableRow&) {
    if (!layout_->options.clamp) throw;
  }
  return write(ClampRow(archive_, *layout_, archive_slot_));
}

auto ArchiveRows::Write(const auto& write) {
  Convert();
  if (archive_->rd_att->constr != nullptr) Pg(ExecConstraints, target_, archive_slot_, state_);
  return Store(write);
}

std::optional<Error> ArchiveRows::FindUnstorable() {
  if (!scratch_) scratch_ = protocol::Batch::For(WrittenSchema(*layout_));
  scratch_->Truncate(0);
  Convert();
  try {
    Store([&](TupleTableSlot* row) { AppendRow(*layout_, row, std::nullopt, *scratch_); });
  } catch (const UnstorableRow& error) {
    return Error(error);
  }
  return std::nullopt;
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
