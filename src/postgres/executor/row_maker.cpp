#include "postgres/executor/row_maker.h"

#include "postgres/table/row_codec.h"
#include "postgres/types/decimal.h"
#include "postgres/types/decode.h"

namespace firn {
namespace {

using Finish = OutputSpec::Finish;

// See OutputSpec::Finish for the columns.
Datum FinishSum(const OutputSpec& output, const protocol::Column* parts, size_t row) {
  Datum sum = MakeNumeric(parts[1].At<Int128>(row), output.scale, false);
  if (const auto high = parts[0].At<Int128>(row); high != 0) {
    const Datum shifted = DirectFunctionCall2(numeric_mul, MakeNumeric(high, output.scale, false),
                                              MakeNumeric(Int128{1} << 64, 0, false));
    sum = DirectFunctionCall2(numeric_add, shifted, sum);
  }
  sum = DirectFunctionCall2(numeric_round, sum, Int32GetDatum(parts[2].At<int32_t>(row)));  // Cuts zeros only.
  if (output.finish == Finish::kSum) return sum;
  return DirectFunctionCall2(numeric_div, sum, MakeNumeric(parts[3].At<int64_t>(row), 0, false));
}

}  // namespace

RowMaker::RowMaker(const std::vector<OutputSpec>& outputs, const TableLayout& layout, MemoryContext memory) {
  for (const OutputSpec& output : outputs) {
    Codec& codec = outputs_.emplace_back(output, Codec{}).second;
    if (const auto column = layout.Find(output.attnum)) {
      codec = layout.codecs[*column];
    } else if (output.finish == Finish::kValue) {
      codec = Codec::For(output.type, output.typmod, memory);
    }
  }
}

void RowMaker::Check(const protocol::Batch& batch) const {
  for (const auto& [output, codec] : outputs_) {
    if (output.finish == Finish::kValue) CheckForm(codec, batch.columns.at(output.column));
  }
}

void RowMaker::Store(const protocol::Batch& batch, size_t row, TupleTableSlot* slot) const {
  ExecClearTuple(slot);
  for (const auto& [output, codec] : outputs_) {
    const protocol::Column& column = batch.columns[output.column];
    if (output.finish == Finish::kRowNumber) {
      slot->tts_tid = ToTid(column.At<uint64_t>(row));
      continue;
    }
    bool& is_null = slot->tts_isnull[output.slot_index];
    Datum& value = slot->tts_values[output.slot_index];
    if (output.finish == Finish::kValue) {
      value = DecodeValue(codec, column, row, is_null);
    } else {
      is_null = batch.columns[output.column + 1].IsNull(row);
      value = is_null ? 0 : FinishSum(output, &column, row);
    }
  }
  ExecStoreVirtualTuple(slot);
}

}  // namespace firn
