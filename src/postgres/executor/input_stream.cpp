#include "postgres/executor/input_stream.h"

#include "postgres/client/write_stream.h"
#include "postgres/pushdown/binding.h"
#include "postgres/types/encode.h"

namespace firn {
namespace {

// Returns false at the end of the rows. Call it through Pg.
bool FillBatch(PlanState* child, const std::vector<ColumnSpec>& columns, const std::vector<Codec>& codecs,
               MemoryContext scratch, protocol::Batch& batch) {
  constexpr size_t kRowsPerSizeCheck = 32;
  while (batch.rows < protocol::kInputBatchRows &&
         (batch.rows % kRowsPerSizeCheck != 0 || batch.ByteSize() < WriteStream::kBatchBytes)) {
    TupleTableSlot* slot = ExecProcNode(child);
    if (TupIsNull(slot)) return false;
    ++batch.rows;
    if (columns.empty()) {
      batch.columns[0].AppendNull();
      continue;
    }
    slot_getsomeattrs(slot, columns.back().slot_index + 1);
    MemoryContext outer = MemoryContextSwitchTo(scratch);
    for (const ColumnSpec& column : columns) {
      protocol::Column& values = batch.columns[column.column];
      if (slot->tts_isnull[column.slot_index]) {
        values.AppendNull();
      } else {
        EncodeValue(codecs[column.column], slot->tts_values[column.slot_index], /*clamp=*/false, values);
      }
    }
    MemoryContextSwitchTo(outer);
  }
  return true;
}

}  // namespace

void SendInput(PlanState* child, const std::vector<ColumnSpec>& columns, EngineCall& call) {
  const OwnedContext memory;
  const OwnedContext scratch;
  std::vector<Codec> codecs;
  codecs.reserve(columns.size());
  for (const ColumnSpec& column : columns) codecs.push_back(Codec::ForEngine(column.type, column.typmod, memory.get()));
  protocol::Batch batch = [&] {
    const InContext scope(memory.get());
    return protocol::Batch::For(InputSchema(columns));
  }();
  // The query may be running backward, as for FETCH BACKWARD, but the child must be read forward.
  EState* state = child->state;
  const ScanDirection direction = state->es_direction;
  state->es_direction = ForwardScanDirection;
  const AtExit restore([&] { state->es_direction = direction; });
  bool has_more = true;
  while (has_more) {
    has_more = Pg([&] { return FillBatch(child, columns, codecs, scratch.get(), batch); });
    if (batch.rows > 0) call.SendBatch(batch);
    MemoryContextReset(scratch.get());
    batch.Truncate(0);
  }
  call.SendEnd();
}

}  // namespace firn
