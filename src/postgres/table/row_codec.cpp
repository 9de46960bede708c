#include "postgres/table/row_codec.h"

#include "common/text.h"
#include "postgres/types/decimal.h"
#include "postgres/types/decode.h"
#include "postgres/types/encode.h"

namespace firn {
namespace {

constexpr int kOffsetBits = 15;
constexpr uint64_t kRowsPerBlock = uint64_t{1} << kOffsetBits;
constexpr BlockNumber kFileBlockBit = protocol::kRowNumberLimit >> kOffsetBits;

void EncodeColumns(const TableLayout& layout, TupleTableSlot* slot, protocol::Batch& batch, bool clamp,
                   size_t& column) {
  static MemoryContext scratch = AllocSetContextCreate(TopMemoryContext, "pg_firn row", ALLOCSET_DEFAULT_SIZES);
  if (!layout.codecs.empty())
    slot_getsomeattrs(slot, std::min<int>(layout.codecs.back().number, slot->tts_tupleDescriptor->natts));
  MemoryContextReset(scratch);
  MemoryContextSwitchTo(scratch);
  for (; column < layout.codecs.size(); ++column) {
    const Codec& codec = layout.codecs[column];
    const int attribute = AttributeOf(codec) - 1;
    if (slot->tts_isnull[attribute]) {
      batch.columns[column].AppendNull();
    } else if (IsScaleField(codec.number)) {
      batch.columns[column].Append<int32_t>(DisplayScaleOf(slot->tts_values[attribute]));
    } else {
      EncodeValue(codec, slot->tts_values[attribute], clamp, batch.columns[column]);
    }
  }
}

}  // namespace

ItemPointerData ToTid(const TableLayout& layout, uint64_t row) {
  ItemPointerData tid;
  ItemPointerSet(&tid, row >> kOffsetBits | (layout.options.write_buffer ? kFileBlockBit : 0), row % kRowsPerBlock + 1);
  return tid;
}

std::optional<uint64_t> ToRowNumber(const ItemPointerData& tid) {
  const uint64_t offset = ItemPointerGetOffsetNumberNoCheck(&tid);
  if (offset == 0 || offset > kRowsPerBlock) return std::nullopt;
  return (uint64_t{ItemPointerGetBlockNumberNoCheck(&tid) & ~kFileBlockBit} << kOffsetBits) + offset - 1;
}

bool IsBufferedRow(const TableLayout& layout, const ItemPointerData& tid) {
  return layout.options.write_buffer && (ItemPointerGetBlockNumberNoCheck(&tid) & kFileBlockBit) == 0;
}

iceberg::Schema WrittenSchema(const TableLayout& layout) {
  iceberg::Schema schema = layout.schema();
  if (layout.has_lineage()) schema.push_back(iceberg::RowLineageField());
  return schema;
}

void AppendRow(const TableLayout& layout, TupleTableSlot* slot, std::optional<int64_t> lineage, protocol::Batch& batch,
               bool clamp) {
  const InContext restore(CurrentMemoryContext);
  size_t column = 0;
  try {
    Pg([&] { EncodeColumns(layout, slot, batch, clamp, column); });
    if (layout.has_lineage()) lineage ? batch.columns.back().Append(*lineage) : batch.columns.back().AppendNull();
    ++batch.rows;
  } catch (const UnstorableValue& problem) {
    batch.Truncate(batch.rows);
    throw UnstorableRow{problem.ForColumn(layout.schema()[column].name, layout.name)};
  } catch (...) {
    batch.Truncate(batch.rows);
    throw;
  }
}

void DecodeField(const Codec& field, const protocol::Column& column, size_t row, TupleTableSlot* slot) {
  Datum& value = slot->tts_values[AttributeOf(field) - 1];
  if (!IsScaleField(field.number)) {
    value = DecodeValue(field, column, row, slot->tts_isnull[field.number - 1]);
  } else if (!column.IsNull(row) && !slot->tts_isnull[AttributeOf(field) - 1]) {
    value = DirectFunctionCall2(numeric_round, value, Int32GetDatum(column.At<int32_t>(row)));
  }
}

void FullRow::Store(const TableLayout& layout, TupleTableSlot* slot) const {
  Pg([&] {
    ExecClearTuple(slot);
    std::memset(slot->tts_isnull, 1, slot->tts_tupleDescriptor->natts);
    for (size_t i = 0; i < layout.codecs.size(); ++i) DecodeField(layout.codecs[i], batch->columns[i], index, slot);
    ExecStoreVirtualTuple(slot);
  });
  slot->tts_tableOid = layout.relid;
  if (batch->columns.size() > layout.codecs.size()) {
    slot->tts_tid = ToTid(layout, batch->columns[layout.codecs.size()].At<uint64_t>(index));
  }
}

std::optional<int64_t> FullRow::Lineage(const TableLayout& layout) const {
  const protocol::Column& column = batch->columns.back();
  return layout.has_lineage() && !column.IsNull(index) ? std::optional(column.At<int64_t>(index)) : std::nullopt;
}

std::string EngineName(const TableLayout& layout, size_t column) {
  const std::string& name = layout.schema()[column].name;
  const bool is_taken = name.starts_with("firn_") || name.starts_with("file") || name == "rowid";
  return IsPlainName(name) && !is_taken ? name : std::format("firn_{}", layout.codecs[column].number);
}

protocol::QueryRequest FullRowQuery(const TableLayout& layout, protocol::TableView view, bool numbered) {
  protocol::QueryRequest request;
  protocol::TableScan& scan = request.scans.emplace_back(std::move(view), layout.schema());
  std::vector<std::string> outputs;
  for (size_t i = 0; i < scan.columns.size(); ++i) {
    scan.columns[i].name = EngineName(layout, i);
    outputs.push_back(SqlIdentifier(scan.columns[i].name));
  }
  if (numbered) outputs.emplace_back(protocol::kRowNumberSql);
  if (numbered && layout.has_lineage()) outputs.emplace_back(protocol::kRowLineageSql);
  request.sql = std::format("SELECT {} FROM {}('0')", Join(outputs, ", "), protocol::kScanFunction);
  return request;
}

}  // namespace firn
