#include "postgres/types/encode.h"

#include "common/text.h"
#include "postgres/types/decimal.h"
#include "postgres/types/epoch.h"
#include "postgres/types/jsonb_text.h"
#include "postgres/types/stable_text.h"
#include "protocol/engine_values.h"

namespace firn {
namespace {

using protocol::Column;

// What infinite values are clamped to: the years 1 to 9999, which every engine can show.
constexpr int32_t kFirstClampedDay = -719'162;
constexpr int32_t kLastClampedDay = 2'932'896;

constexpr char kClampRemedy[] = "Change the value, or set the table's option out_of_range_values to 'clamp'.";

void RefuseUnless(bool clamp, const char* reason) {
  if (!clamp) throw UnstorableValue{sqlstate::kDatetimeOverflow, reason, kClampRemedy};
}

int32_t EncodeDate(DateADT date, bool clamp) {
  if (!DATE_NOT_FINITE(date)) return date + kEpochShiftDays;
  RefuseUnless(clamp, "Iceberg has no infinite dates.");
  return date < 0 ? kFirstClampedDay : kLastClampedDay;
}

int64_t EncodeTime(TimeADT time, bool clamp) {
  if (time < kMicrosPerDay) return time;
  RefuseUnless(clamp, "Iceberg's times end before 24:00:00.");
  return kMicrosPerDay - 1;
}

int64_t EncodeTimestamp(Timestamp timestamp, bool clamp) {
  if (!TIMESTAMP_IS_NOBEGIN(timestamp) && timestamp < kTimestampLimit - kEpochShiftMicros) {
    return timestamp + kEpochShiftMicros;
  }
  RefuseUnless(clamp, "Timestamps in Iceberg must be finite and before the year 294000.");
  return timestamp < 0 ? kFirstClampedDay * kMicrosPerDay : (kLastClampedDay + 1) * kMicrosPerDay - 1;
}

bool HasTrailingZero(const ScaledNumeric& number, int scale) {
  return number.display_scale > scale ||
         (number.display_scale > 0 && number.magnitude / PowerOfTen(scale - number.display_scale) % 10 == 0);
}

Int128 EncodeDecimal(const Codec& codec, Datum value, bool clamp) {
  const ScaledNumeric scaled = ScaleNumeric(value, codec.type.precision, codec.type.scale);
  if (codec.must_be_exact && codec.storage == Storage::kUnconstrainedNumeric &&
      HasTrailingZero(scaled, codec.type.scale)) {
    throw UnstorableValue{sqlstate::kNumericOutOfRange,
                          "A numeric in an array or a composite would lose its trailing zeros.",
                          "Declare its precision and scale."};
  }
  if (scaled.size == ScaledNumeric::Size::kFits && !scaled.inexact) return scaled.Signed(scaled.magnitude);
  if (scaled.size == ScaledNumeric::Size::kNan) {
    throw UnstorableValue{sqlstate::kNumericOutOfRange, "Iceberg's decimals have no NaN.",
                          "Store NULL instead, or use double precision or a numeric of more than 38 digits."};
  }
  // A kDecimal column has a typmod, so PostgreSQL has already rounded its values. The exception is a column that got
  // its typmod from us in CREATE TABLE AS, which has told the user that it rounds.
  const Int128 largest = PowerOfTen(codec.type.precision) - 1;
  const Int128 rounded = scaled.magnitude + (scaled.rounds_up ? 1 : 0);
  const bool fits = scaled.size == ScaledNumeric::Size::kFits && rounded <= largest;
  if (clamp || (fits && codec.storage == Storage::kDecimal)) return scaled.Signed(fits ? rounded : largest);
  throw UnstorableValue{sqlstate::kNumericOutOfRange,
                        "A numeric with no precision of its own is stored with 29 digits before the point and 9 after.",
                        "Round the value, declare the column's precision and scale (above 38 digits any value fits), "
                        "or set the table's option out_of_range_values to 'clamp'."};
}

int32_t ToEngineDate(DateADT date) {
  return DATE_NOT_FINITE(date) ? (date < 0 ? -1 : 1) * protocol::kInfiniteDate : date + kEpochShiftDays;
}

int64_t ToEngineTimestamp(Timestamp timestamp) {
  if (TIMESTAMP_NOT_FINITE(timestamp)) return (timestamp < 0 ? -1 : 1) * protocol::kInfiniteTimestamp;
  if (!IsBeyondEngine(timestamp)) return timestamp + kEpochShiftMicros;
  throw Error(sqlstate::kDatetimeOverflow, "the engine has no timestamps after the year 294246", {},
              "SET firn.enable_pushdown = off.");
}

void EncodeNumeric(Datum value, Column& column) {
  const int scale = ScaleNumeric(value, iceberg::kMaxDecimalPrecision, 0).display_scale;
  const ScaledNumeric scaled =
      ScaleNumeric(value, iceberg::kMaxDecimalPrecision, std::min(scale, protocol::kMaxPackedScale));
  std::array<char, 18> space{};
  if (scaled.size == ScaledNumeric::Size::kFits && scale <= protocol::kMaxPackedScale) {
    column.AppendBytes(protocol::PackNumeric(scaled.Signed(scaled.magnitude), scale, space));
    return;
  }
  column.data.AppendValue(protocol::kNumericAsText);
  column.AppendBytes(DatumGetCString(DirectFunctionCall1(numeric_out, value)));
}

std::string_view BytesOf(Datum value) {
  const varlena* bytes = PG_DETOAST_DATUM_PACKED(value);
  return {VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)};
}

// Whether every byte is from 1 to 127. Most values are so short that PostgreSQL's check would go byte by byte.
bool IsPlainAscii(std::string_view text) {
  constexpr uint64_t kLowBits = 0x0101010101010101;
  constexpr uint64_t kHighBits = 0x8080808080808080;
  if (text.size() < sizeof(uint64_t)) return std::ranges::all_of(text, [](signed char byte) { return byte > 0; });
  uint64_t seen = 0;
  for (size_t start = 0; start < text.size(); start += sizeof(uint64_t)) {
    const auto word = Load<uint64_t>(&text[std::min(start, text.size() - sizeof(uint64_t))]);
    seen |= word | (word - kLowBits);  // A zero byte borrows, and so sets its high bit.
  }
  return (seen & kHighBits) == 0;
}

// PostgreSQL checks text where it enters, yet a heap table can hold invalid bytes, from a C function or an old version.
// DuckDB refuses to read a Parquet column with one such value, which would make the file's other rows unreadable too.
void CheckUtf8(const Codec& codec, std::string_view text) {
  if (IsPlainAscii(text)) return;
  const int size = static_cast<int>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size.
  if (pg_encoding_verifymbstr(PG_UTF8, text.data(), size) == size) return;
  if (codec.is_for_engine) {
    throw Error(sqlstate::kCharacterNotInRepertoire, "cannot send text that is not valid UTF-8 to the engine", {},
                "Repair the value, or SET firn.enable_pushdown = off.");
  }
  throw UnstorableValue{sqlstate::kCharacterNotInRepertoire, "The text is not valid UTF-8, or has a zero byte.",
                        "Repair the value, or store it as bytea."};
}

void AppendText(const Codec& codec, std::string_view text, Column& column) {
  if (GetDatabaseEncoding() != PG_UTF8) {
    const char* converted = pg_server_to_any(text.data(), static_cast<int>(text.size()), PG_UTF8);
    if (converted != text.data()) text = converted;
  }
  CheckUtf8(codec, text);
  column.AppendBytes(text);
}

void EncodeAsText(const Codec& codec, Datum value, Column& column) {
  char* text = ToStableText(codec, value);
  if (codec.must_be_exact && !ReadsBackAs(codec, text, value)) {
    throw UnstorableValue{sqlstate::kFeatureNotSupported, "Its type's text for it would be read as another value.",
                          "Store the value that its text stands for, as with a cast to text and back."};
  }
  AppendText(codec, text, column);
}

void EncodeNullable(const Codec& codec, Datum value, bool is_null, bool clamp, Column& column) {
  if (is_null) {
    column.AppendNull();
  } else {
    EncodeValue(codec, value, clamp, column);
  }
}

void EncodeArray(const Codec& codec, Datum value, bool clamp, Column& column) {
  ArrayType* array = DatumGetArrayTypeP(value);
  if (ARR_NDIM(array) > 1 || (ARR_NDIM(array) == 1 && ARR_LBOUND(array)[0] != 1)) {
    throw UnstorableValue{sqlstate::kFeatureNotSupported, "Iceberg's lists have one dimension, which starts at 1.",
                          "Flatten the array with ARRAY(SELECT unnest(a)), or store it as text or jsonb."};
  }
  const Codec& element = codec.members[0];
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  deconstruct_array(array, ARR_ELEMTYPE(array), element.length, element.by_value, element.alignment, &values, &nulls,
                    &count);
  for (int i = 0; i < count; ++i) EncodeNullable(element, values[i], nulls[i], clamp, column.children[0]);
  column.EndValue();
}

void EncodeComposite(const Codec& codec, Datum value, bool clamp, Column& column) {
  HeapTupleData tuple{.t_data = DatumGetHeapTupleHeader(value)};
  tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
  auto* values = palloc_array(Datum, codec.row_type->natts);
  auto* nulls = palloc_array(bool, codec.row_type->natts);
  heap_deform_tuple(&tuple, codec.row_type, values, nulls);
  for (size_t i = 0; i < codec.members.size(); ++i) {
    const Codec& member = codec.members[i];
    EncodeNullable(member, values[member.number - 1], nulls[member.number - 1], clamp, column.children[i]);
  }
  column.EndValue();
}

void EncodeInterval(const Interval& interval, Column& column) {
  column.children[0].Append(interval.month);
  column.children[1].Append(interval.day);
  column.children[2].Append(interval.time);
  column.EndValue();
}

void EncodeJsonb(const Codec& codec, Datum value, Column& column) {
  Jsonb* jsonb = DatumGetJsonbP(value);
  if (GetDatabaseEncoding() != PG_UTF8) {
    AppendText(codec, JsonbToCString(nullptr, &jsonb->root, VARSIZE(jsonb)), column);
    return;
  }
  const size_t start = column.data.size();
  PrintJsonb(jsonb, column.data);
  CheckUtf8(codec, column.data.view().substr(start));
  column.EndValue();
}

}  // namespace

Error UnstorableValue::ForColumn(const std::string& column, const std::string& table) const {
  return {code, "cannot store the value of column " + Quoted(column) + " exactly in Iceberg table " + Quoted(table),
          reason, remedy};
}

void EncodeValue(const Codec& codec, Datum value, bool clamp, Column& column) {
  switch (codec.storage) {
    case Storage::kBool:
      return column.Append(DatumGetBool(value));
    case Storage::kInt2:
      return column.Append<int32_t>(DatumGetInt16(value));
    case Storage::kInt4:
      return column.Append(DatumGetInt32(value));
    case Storage::kInt8:
      return column.Append(DatumGetInt64(value));
    case Storage::kOid:
      return column.Append<int64_t>(DatumGetObjectId(value));
    case Storage::kFloat4:
      return column.Append(DatumGetFloat4(value));
    case Storage::kFloat8:
      return column.Append(DatumGetFloat8(value));
    case Storage::kDate:
      return column.Append(codec.is_for_engine ? ToEngineDate(DatumGetDateADT(value))
                                               : EncodeDate(DatumGetDateADT(value), clamp));
    case Storage::kTime:
      return column.Append(codec.is_for_engine ? DatumGetTimeADT(value) : EncodeTime(DatumGetTimeADT(value), clamp));
    case Storage::kTimestamp:
      return column.Append(codec.is_for_engine ? ToEngineTimestamp(DatumGetTimestamp(value))
                                               : EncodeTimestamp(DatumGetTimestamp(value), clamp));
    case Storage::kUuid:
      return column.Append(*DatumGetUUIDP(value));
    case Storage::kBytea:
      return column.AppendBytes(BytesOf(value));
    case Storage::kDecimal:
    case Storage::kUnconstrainedNumeric:
      return column.Append(EncodeDecimal(codec, value, clamp));
    case Storage::kText:
      return AppendText(codec, BytesOf(value), column);
    case Storage::kJsonb:
      return EncodeJsonb(codec, value, column);
    case Storage::kMoney:
    case Storage::kObjectId:
    case Storage::kOutputText:
      return EncodeAsText(codec, value, column);
    case Storage::kNumeric:
      return EncodeNumeric(value, column);
    case Storage::kInterval:
      return EncodeInterval(*DatumGetIntervalP(value), column);
    case Storage::kComposite:
      return EncodeComposite(codec, value, clamp, column);
    case Storage::kArray:
      return EncodeArray(codec, value, clamp, column);
    case Storage::kNestedJsonb:
      throw InternalError("a foreign table's value cannot be written");
  }
}

iceberg::Literal ToLiteral(const Codec& codec, Datum value, bool clamp) {
  Column column = Column::For(codec.type);
  Pg([&] { EncodeValue(codec, value, clamp, column); });
  return column.LiteralAt(codec.type, 0);
}

bool IsBeyondEngine(Timestamp timestamp) {
  return !TIMESTAMP_NOT_FINITE(timestamp) && timestamp >= protocol::kInfiniteTimestamp - kEpochShiftMicros;
}

}  // namespace firn
