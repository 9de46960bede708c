#include "postgres/types/decode.h"

#include "postgres/types/decimal.h"
#include "postgres/types/epoch.h"
#include "postgres/types/jsonb_text.h"
#include "postgres/types/nested_jsonb.h"
#include "postgres/types/stable_text.h"
#include "protocol/engine_values.h"

namespace firn {
namespace {

using protocol::Column;

Datum MakeVarlena(std::string_view bytes) {
  auto* result = static_cast<char*>(palloc(VARHDRSZ + bytes.size()));
  SET_VARSIZE(result, VARHDRSZ + bytes.size());
  bytes.copy(result + VARHDRSZ, bytes.size());
  return PointerGetDatum(result);
}

char* MakeCString(std::string_view utf8) {
  auto* text = static_cast<char*>(palloc(utf8.size() + 1));
  utf8.copy(text, utf8.size());
  text[utf8.size()] = 0;
  return GetDatabaseEncoding() == PG_UTF8 ? text : pg_any_to_server(text, static_cast<int>(utf8.size()), PG_UTF8);
}

Datum DecodeJsonb(std::string_view utf8) {
  Jsonb* quick = GetDatabaseEncoding() == PG_UTF8 ? ParsePrintedJsonb(utf8) : nullptr;
  return quick != nullptr ? JsonbPGetDatum(quick) : DirectFunctionCall1(jsonb_in, CStringGetDatum(MakeCString(utf8)));
}

template <class T>
Datum Boxed(const T& value) {
  T* copy = palloc_object(T);
  *copy = value;
  return PointerGetDatum(copy);
}

Datum DecodeArray(const Codec& codec, const Column& column, size_t row) {
  const Codec& element = codec.members[0];
  const size_t first = column.Start(row);
  int count = static_cast<int>(column.End(row) - first);
  auto* values = palloc_array(Datum, count);
  auto* nulls = palloc_array(bool, count);
  for (int i = 0; i < count; ++i) values[i] = DecodeValue(element, column.children[0], first + i, nulls[i]);
  int lower_bound = 1;
  return PointerGetDatum(construct_md_array(values, nulls, 1, &count, &lower_bound, element.declared_type,
                                            element.length, element.by_value, element.alignment));
}

Datum DecodeComposite(const Codec& codec, const Column& column, size_t row) {
  const int count = codec.row_type->natts;
  auto* values = palloc0_array(Datum, count);
  auto* nulls = palloc_array(bool, count);
  std::memset(nulls, 1, count);
  for (size_t i = 0; i < codec.members.size(); ++i) {
    const Codec& member = codec.members[i];
    values[member.number - 1] = DecodeValue(member, column.children[i], row, nulls[member.number - 1]);
  }
  return PointerGetDatum(heap_form_tuple(codec.row_type, values, nulls)->t_data);
}

// Other engines can write values that PostgreSQL has no room for.
void CheckTime(bool fits) {
  if (!fits)
    throw Error(sqlstate::kDatetimeOverflow, "a date or time in an Iceberg table is beyond PostgreSQL's range");
}

Datum DecodeNumeric(std::string_view packed) {
  const auto scale = Load<int16_t>(packed.data());
  if (scale != protocol::kNumericAsText) return MakeNumeric(protocol::UnpackNumeric(packed), scale, /*trim=*/false);
  return DirectFunctionCall3(numeric_in, CStringGetDatum(MakeCString(packed.substr(sizeof scale))), 0,
                             Int32GetDatum(-1));
}

Datum DecodeText(std::string_view utf8) {
  if (utf8.find('\0') != std::string_view::npos) report_invalid_encoding(PG_UTF8, "", 1);
  return MakeVarlena(GetDatabaseEncoding() == PG_UTF8 ? utf8 : MakeCString(utf8));
}

}  // namespace

Datum DecodeValue(const Codec& codec, const Column& column, size_t row, bool& is_null) {
  is_null = column.IsNull(row);
  if (is_null) return 0;
  switch (codec.storage) {
    case Storage::kBool:
      return BoolGetDatum(column.At<uint8_t>(row) != 0);
    case Storage::kInt2:
    case Storage::kInt4:
      return Int32GetDatum(column.At<int32_t>(row));
    case Storage::kInt8:
    case Storage::kOid:
      return Int64GetDatum(column.At<int64_t>(row));
    case Storage::kTime:
      CheckTime(column.At<uint64_t>(row) <= kMicrosPerDay);
      return Int64GetDatum(column.At<int64_t>(row));
    case Storage::kFloat4:
      return Float4GetDatum(column.At<float>(row));
    case Storage::kFloat8:
      return Float8GetDatum(column.At<double>(row));
    case Storage::kDate:
      if (std::abs(int64_t{column.At<int32_t>(row)}) == protocol::kInfiniteDate)
        return DateADTGetDatum(column.At<int32_t>(row) < 0 ? DATEVAL_NOBEGIN : DATEVAL_NOEND);
      CheckTime(IS_VALID_DATE(int64_t{column.At<int32_t>(row)} - kEpochShiftDays));
      return DateADTGetDatum(column.At<int32_t>(row) - kEpochShiftDays);
    case Storage::kTimestamp:
      if (column.At<int64_t>(row) == protocol::kInfiniteTimestamp) return TimestampGetDatum(DT_NOEND);
      if (column.At<int64_t>(row) == -protocol::kInfiniteTimestamp) return TimestampGetDatum(DT_NOBEGIN);
      CheckTime(IS_VALID_TIMESTAMP(Int128{column.At<int64_t>(row)} - kEpochShiftMicros));
      return TimestampGetDatum(column.At<int64_t>(row) - kEpochShiftMicros);
    case Storage::kUuid:
      return Boxed(column.At<pg_uuid_t>(row));
    case Storage::kBytea:
      return MakeVarlena(column.BytesAt(row));
    case Storage::kDecimal:
    case Storage::kUnconstrainedNumeric:
      return MakeNumeric(column.At<Int128>(row), codec.type.scale, codec.storage == Storage::kUnconstrainedNumeric);
    case Storage::kText:
      return DecodeText(column.BytesAt(row));
    case Storage::kJsonb:
      return DecodeJsonb(column.BytesAt(row));
    case Storage::kMoney:
    case Storage::kObjectId:
    case Storage::kOutputText:
      return FromStableText(codec, MakeCString(column.BytesAt(row)));
    case Storage::kNumeric:
      return DecodeNumeric(column.BytesAt(row));
    case Storage::kInterval:
      return Boxed(Interval{.time = column.children[2].At<int64_t>(row),
                            .day = column.children[1].At<int32_t>(row),
                            .month = column.children[0].At<int32_t>(row)});
    case Storage::kComposite:
      return DecodeComposite(codec, column, row);
    case Storage::kArray:
      return DecodeArray(codec, column, row);
    case Storage::kNestedJsonb:
      return DecodeNestedJsonb(codec, column, row);
  }
  pg_unreachable();
}

void CheckColumnShape(const Codec& codec, const Column& column) {
  const Column expected = Column::For(codec.type);
  if (column.shape != expected.shape || column.width != expected.width ||
      column.children.size() != codec.members.size()) {
    throw InternalError("the engine sent values that are not of type " + TypeNameOf(codec.declared_type));
  }
  for (size_t i = 0; i < codec.members.size(); ++i) CheckColumnShape(codec.members[i], column.children[i]);
}

}  // namespace firn
