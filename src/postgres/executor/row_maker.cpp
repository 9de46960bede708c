#include "postgres/executor/row_maker.h"

#include "postgres/table/row_codec.h"
#include "postgres/types/decode.h"

namespace firn {

RowMaker::RowMaker(const std::vector<ColumnSpec>& outputs, const std::vector<SharedLayout>& layouts,
                   MemoryContext memory)
    : first_table_(layouts.empty() ? nullptr : layouts[0].get()) {
  for (const ColumnSpec& output : outputs) {
    outputs_.emplace_back(output, std::nullopt);
    std::optional<Codec>& codec = outputs_.back().second;
    if (output.origin) {
      const TableLayout& layout = *layouts.at(output.origin->scan);
      codec = layout.codecs[layout.Find(output.origin->attnum).value()];
    } else if (OidIsValid(output.type)) {
      codec = (output.is_for_engine ? Codec::ForEngine : Codec::For)(output.type, output.typmod, memory);
    }
  }
}

void RowMaker::Check(const protocol::Batch& batch) const {
  for (const auto& [output, codec] : outputs_) {
    if (codec) CheckColumnShape(*codec, batch.columns.at(output.column));
  }
}

void RowMaker::Store(const protocol::Batch& batch, size_t row, TupleTableSlot* slot) const {
  ExecClearTuple(slot);
  for (const auto& [output, codec] : outputs_) {
    const protocol::Column& column = batch.columns[output.column];
    if (codec && IsScaleField(codec->number)) {
      DecodeField(*codec, column, row, slot);
    } else if (codec) {
      slot->tts_values[output.slot_index] = DecodeValue(*codec, column, row, slot->tts_isnull[output.slot_index]);
    } else {
      slot->tts_tid = ToTid(*first_table_, column.At<uint64_t>(row));
    }
  }
  ExecStoreVirtualTuple(slot);
}

}  // namespace firn
