#include "postgres/table/clamp.h"

#include "postgres/table/row_codec.h"

namespace firn {
namespace {

void CheckConstraints(Relation relation, TupleTableSlot* slot) {
  EState* state = CreateExecutorState();
  ResultRelInfo* table = makeNode(ResultRelInfo);
  InitResultRelInfo(table, relation, 0, nullptr, 0);
  if (RelationGetDescr(relation)->constr != nullptr) ExecConstraints(table, slot, state);
  if (relation->rd_rel->relispartition) ExecPartitionCheck(table, slot, state, true);
  FreeExecutorState(state);
}

}  // namespace

TupleTableSlot* ClampRow(Relation relation, const TableLayout& layout, TupleTableSlot* slot) {
  protocol::Batch row = protocol::Batch::For(WrittenSchema(layout));
  AppendRow(layout, slot, std::nullopt, row, /*clamp=*/true);
  row.columns.resize(layout.codecs.size());

  static const auto* const memory = new OwnedContext();
  MemoryContextReset(memory->get());
  const InContext scope(memory->get());
  TupleTableSlot* clamped =
      Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopy, RelationGetDescr(relation)), &TTSOpsVirtual);
  FullRow{&row, 0}.Store(layout, clamped);
  if (!TTS_IS_VIRTUAL(slot)) {
    Pg(CheckConstraints, relation, clamped);
    return clamped;
  }
  Pg(ExecCopySlot, slot, clamped);  // So that RETURNING shows what is stored.
  Pg(CheckConstraints, relation, slot);
  return slot;
}

}  // namespace firn
