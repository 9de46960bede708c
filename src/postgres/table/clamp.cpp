#include "postgres/table/clamp.h"

#include "postgres/table/row_codec.h"
#include "postgres/types/decode.h"

extern "C" {
#include "executor/nodeModifyTable.h"
}

namespace firn {
namespace {

// Call it through Pg.
void CheckDomains(const Codec& codec, const protocol::Column& column, size_t row) {
  if (column.IsNull(row)) return;
  if (codec.declared_type != codec.base_type) {
    bool is_null = false;
    domain_check(DecodeValue(codec, column, row, is_null), false, codec.declared_type, nullptr, nullptr);
  }
  const bool is_array = codec.storage == Storage::kArray;
  for (size_t i = 0; i < codec.members.size(); ++i) {
    for (size_t part = is_array ? column.Start(row) : row; part < (is_array ? column.End(row) : row + 1); ++part) {
      CheckDomains(codec.members[i], column.children[i], part);
    }
  }
}

// `from` may be `to`.
void CopyClamped(const TableLayout& layout, TupleTableSlot* from, TupleTableSlot* to) {
  protocol::Batch row = protocol::Batch::For(WrittenSchema(layout));
  AppendRow(layout, from, std::nullopt, row, /*clamp=*/true);
  row.columns.resize(layout.codecs.size());
  Pg([&] {
    for (size_t i = 0; i < layout.codecs.size(); ++i) CheckDomains(layout.codecs[i], row.columns[i], 0);
  });
  FullRow{&row, 0}.Store(layout, to);
}

}  // namespace

TupleTableSlot* ClampRow(Relation relation, const TableLayout& layout, TupleTableSlot* slot) {
  static const auto* const memory = new OwnedContext();
  MemoryContextReset(memory->get());
  const InContext scope(memory->get());
  TupleTableSlot* clamped =
      Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopy, RelationGetDescr(relation)), &TTSOpsVirtual);
  CopyClamped(layout, slot, clamped);

  EState* state = Pg(CreateExecutorState);
  ResultRelInfo* table = Pg([] { return makeNode(ResultRelInfo); });
  Pg([&] { InitResultRelInfo(table, relation, 0, nullptr, 0); });
  const TupleConstr* constraints = RelationGetDescr(relation)->constr;
  if (constraints != nullptr && constraints->has_generated_stored) {
    Pg(ExecComputeStoredGenerated, table, state, clamped, CMD_INSERT);
    CopyClamped(layout, clamped, clamped);
  }
  Pg([&] {
    if (constraints != nullptr) ExecConstraints(table, clamped, state);
    if (relation->rd_rel->relispartition) ExecPartitionCheck(table, clamped, state, true);
    FreeExecutorState(state);
    if (slot->tts_ops->get_heap_tuple == nullptr)
      ExecCopySlot(slot, clamped);  // So that RETURNING shows what is stored.
  });
  return clamped;
}

}  // namespace firn
