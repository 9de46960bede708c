#include "postgres/buffer/buffered_values.h"

#include <algorithm>

#include "postgres/settings/settings.h"
#include "postgres/table/clamp.h"
#include "postgres/table/row_codec.h"
#include "postgres/types/decode.h"

namespace firn {
namespace {

// Storing a value takes about eight times its size, and the engine has other work too.
constexpr int64_t kMemoryPerRowByte = 16;
constexpr int64_t kMostRowBytes = 256 << 20;
constexpr size_t kMostKeptBytes = 1 << 20;

int64_t MostRowBytes() { return std::min(kMostRowBytes, MemoryLimitBytes() / kMemoryPerRowByte); }

// A numeric with no precision loses its trailing zeros.
bool ChangesInFile(const Codec& codec) {
  return codec.storage == Storage::kUnconstrainedNumeric || std::ranges::any_of(codec.members, ChangesInFile);
}

// The row as a batch that is valid until the next call.
const protocol::Batch& Encoded(const TableLayout& layout, TupleTableSlot* slot, bool clamp) {
  protocol::Batch& batch = layout.one_row;
  if (batch.columns.empty() || batch.ByteSize() > kMostKeptBytes) batch = protocol::Batch::For(WrittenSchema(layout));
  batch.Truncate(0);
  AppendRow(layout, slot, std::nullopt, batch, clamp);
  return batch;
}

// Replaces the values of those columns by what a file would give back. Call it through Pg.
void ReadBack(const TableLayout& layout, const protocol::Batch& row, const auto& is_wanted, TupleTableSlot* slot) {
  for (size_t i = 0; i < layout.codecs.size(); ++i) {
    const Codec& codec = layout.codecs[i];
    if (is_wanted(codec))
      slot->tts_values[codec.number - 1] = DecodeValue(codec, row.columns[i], 0, slot->tts_isnull[codec.number - 1]);
  }
}

TupleTableSlot* AsFileWouldReturn(const TableLayout& layout, const protocol::Batch& row, TupleTableSlot* slot) {
  static const auto* const memory = new OwnedContext();
  MemoryContextReset(memory->get());
  const InContext scope(memory->get());
  return Pg([&] {
    slot_getallattrs(slot);
    TupleTableSlot* copy = MakeSingleTupleTableSlot(CreateTupleDescCopy(slot->tts_tupleDescriptor), &TTSOpsVirtual);
    std::copy_n(slot->tts_values, slot->tts_nvalid, copy->tts_values);
    std::copy_n(slot->tts_isnull, slot->tts_nvalid, copy->tts_isnull);
    ReadBack(layout, row, ChangesInFile, copy);
    return ExecStoreVirtualTuple(copy);
  });
}

}  // namespace

CheckedRow CheckRow(Relation table, const TableLayout& layout, TupleTableSlot* slot) {
  if (layout.is_tiered()) return {slot};
  try {
    const protocol::Batch& row = Encoded(layout, slot, /*clamp=*/false);
    const bool changes = std::ranges::any_of(layout.codecs, ChangesInFile);
    return {changes ? AsFileWouldReturn(layout, row, slot) : slot, static_cast<int64_t>(row.ByteSize())};
  } catch (const UnstorableRow&) {
    if (!layout.options.clamp) throw;
  }
  TupleTableSlot* clamped = ClampRow(table, layout, slot);
  return {clamped, static_cast<int64_t>(Encoded(layout, clamped, /*clamp=*/false).ByteSize())};
}

bool TryAppendRow(const TableLayout& layout, TupleTableSlot* slot, protocol::Batch& batch) {
  const size_t before = batch.ByteSize();
  try {
    AppendRow(layout, slot, std::nullopt, batch);
  } catch (const UnstorableRow&) {
    return false;
  }
  const bool fits = std::cmp_less_equal(batch.ByteSize() - before, MostRowBytes());
  if (!fits) batch.Truncate(batch.rows - 1);
  return fits;
}

bool FitsBuffer(const CheckedRow& row) { return row.bytes <= MostRowBytes(); }

void RefuseForBuffer(const TableLayout& layout, const CheckedRow& row) {
  throw Error(sqlstate::kProgramLimitExceeded, "a row is too large for the write buffer of " + TableName(layout.relid),
              std::format("It has {} MB, and the limit is {} MB.", row.bytes >> 20, MostRowBytes() >> 20),
              "Use DELETE and INSERT in place of UPDATE, or raise firn.memory_limit.");
}

void StoreBufferedRow(const TableLayout& layout, HeapTuple tuple, TupleTableSlot* slot) {
  Pg([&] {
    ExecClearTuple(slot);
    heap_deform_tuple(tuple, slot->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull);
    ExecStoreVirtualTuple(slot);
  });
  slot->tts_tid = tuple->t_self;
  slot->tts_tableOid = layout.relid;
  // A column that was added later has its default as it was written, which may not be its stored form.
  const int stored = HeapTupleHeaderGetNatts(tuple->t_data);
  const auto may_change = [&](const Codec& codec) {
    return codec.number > stored && !slot->tts_isnull[codec.number - 1];
  };
  if (stored == slot->tts_tupleDescriptor->natts || layout.is_tiered() ||
      std::ranges::none_of(layout.codecs, may_change))
    return;
  const protocol::Batch& row = Encoded(layout, slot, kClampsDefaults);
  Pg([&] { ReadBack(layout, row, may_change, slot); });
}

}  // namespace firn
