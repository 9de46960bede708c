#include "engine/lookup/leaf_values.h"

#include <parquet/exception.h>
#include <parquet/xxhasher.h>

#include <numeric>
#include "common/numbers.h"

namespace firn::engine {
namespace {

using iceberg::Kind;
using parquet::LogicalType;
using Physical = parquet::Type;

constexpr int64_t kEntriesAtOnce = 2048;

bool IsSignedInteger(const LogicalType& logical) {
  return logical.is_none() || (logical.is_int() && static_cast<const parquet::IntLogicalType&>(logical).is_signed());
}

template <class Logical>
bool CountsMicroseconds(const LogicalType& logical) {
  return static_cast<const Logical&>(logical).time_unit() == LogicalType::TimeUnit::MICROS;
}

std::string_view ViewOf(const uint8_t* bytes, size_t size) { return {reinterpret_cast<const char*>(bytes), size}; }

// `append(value)` adds a value to the page's column.
template <class Reader>
void ReadEntries(parquet::ColumnReader& reader, LeafPage& page, const auto& append) {
  const parquet::ColumnDescriptor& leaf = *reader.descr();
  const int16_t defined = leaf.max_definition_level();
  const bool is_nested = leaf.schema_node()->parent()->parent() != nullptr;
  const auto values = std::make_unique_for_overwrite<typename Reader::T[]>(kEntriesAtOnce);
  std::vector<int16_t> definitions(kEntriesAtOnce);
  std::vector<int16_t> repetitions(kEntriesAtOnce);
  while (reader.HasNext()) {
    int64_t read = 0;
    const int64_t entries = static_cast<Reader&>(reader).ReadBatch(kEntriesAtOnce, definitions.data(),
                                                                   repetitions.data(), values.get(), &read);
    if (read != std::count(definitions.begin(), definitions.begin() + entries, defined))
      throw parquet::ParquetException("a page has too few values");
    if constexpr (std::is_same_v<Reader, parquet::ByteArrayReader>) {
      page.values.data.Reserve(std::transform_reduce(values.get(), values.get() + read, size_t{0}, std::plus(),
                                                     [](auto value) { return value.len; }));
    }
    for (int64_t entry = 0, next = 0; entry < entries; ++entry) {
      if (definitions[entry] == defined) {
        append(values[next++]);
      } else {
        page.values.AppendNull();
      }
    }
    if (is_nested) page.definitions.insert(page.definitions.end(), definitions.begin(), definitions.begin() + entries);
    if (leaf.max_repetition_level() > 0)
      page.repetitions.insert(page.repetitions.end(), repetitions.begin(), repetitions.begin() + entries);
  }
}

template <class Reader>
void ReadIntegers(parquet::ColumnReader& reader, LeafPage& page) {
  protocol::Column& column = page.values;
  ReadEntries<Reader>(reader, page, [&](auto value) {
    if (column.width == sizeof(int32_t)) return column.Append(static_cast<int32_t>(value));
    if (column.width == sizeof(int64_t)) return column.Append(int64_t{value});
    column.Append(Int128{value});
  });
}

}  // namespace

bool HasStandardForm(const parquet::ColumnDescriptor& leaf, const iceberg::Type& type) {
  const Physical::type physical = leaf.physical_type();
  const LogicalType& logical = *leaf.logical_type();
  const bool is_integer = physical == Physical::INT32 || physical == Physical::INT64;
  const int fixed_bytes = physical == Physical::FIXED_LEN_BYTE_ARRAY ? leaf.type_length() : 0;
  switch (type.kind) {
    case Kind::kBoolean:
      return physical == Physical::BOOLEAN;
    case Kind::kInt:
      return physical == Physical::INT32 && IsSignedInteger(logical);
    case Kind::kLong:
      return is_integer && IsSignedInteger(logical);
    case Kind::kFloat:
      return physical == Physical::FLOAT;
    case Kind::kDouble:
      return physical == Physical::FLOAT || physical == Physical::DOUBLE;
    case Kind::kDate:
      return logical.is_date();
    case Kind::kTime:
      return logical.is_time() && CountsMicroseconds<parquet::TimeLogicalType>(logical);
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return logical.is_timestamp() && CountsMicroseconds<parquet::TimestampLogicalType>(logical);
    case Kind::kString:
      return physical == Physical::BYTE_ARRAY && logical.is_string();
    case Kind::kBinary:
      return physical == Physical::BYTE_ARRAY && logical.is_none();
    case Kind::kUuid:
      return fixed_bytes == 16 && !logical.is_decimal();
    case Kind::kDecimal:
      return logical.is_decimal() && leaf.type_scale() == type.scale && leaf.type_precision() <= type.precision &&
             (is_integer || (fixed_bytes >= 1 && fixed_bytes <= 16));
    default:
      return false;
  }
}

iceberg::Literal DecodeBound(const parquet::ColumnDescriptor& leaf, const iceberg::Type& type, std::string_view bytes) {
  if (type.kind != Kind::kDecimal) return iceberg::DecodeLiteral(type, bytes);
  if (leaf.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY)
    return std::ssize(bytes) == leaf.type_length() ? iceberg::DecodeLiteral(type, bytes) : iceberg::Literal();
  const iceberg::Literal unscaled = iceberg::DecodeLiteral({Kind::kLong}, bytes);
  return iceberg::IsNull(unscaled) ? unscaled : Int128{std::get<int64_t>(unscaled)};
}

// A value that is too large for the leaf is cut short. No row has it, so any answer of the filter is right.
uint64_t BloomHash(const parquet::ColumnDescriptor& leaf, const iceberg::Literal& value) {
  const parquet::XxHasher hasher;
  if (const auto* bytes = std::get_if<std::string>(&value)) return hasher.Hash(std::string_view(*bytes));
  const auto* decimal = std::get_if<Int128>(&value);
  const Int128 number = decimal != nullptr ? *decimal : std::get<int64_t>(value);
  if (leaf.physical_type() == Physical::INT32) return hasher.Hash(static_cast<int32_t>(number));
  if (leaf.physical_type() == Physical::INT64) return hasher.Hash(static_cast<int64_t>(number));
  return hasher.Hash(std::string_view(BigEndian(number, leaf.type_length())));
}

size_t LeafPage::ByteSize() const {
  return values.ByteSize() * 9 / 8 + (definitions.capacity() + repetitions.capacity()) * sizeof(int16_t) +
         row_starts.capacity() * sizeof(uint32_t);
}

LeafPage DecodePage(parquet::ColumnReader& reader, const iceberg::Type& type, size_t rows) {
  LeafPage page{protocol::Column::For(type)};
  protocol::Column& column = page.values;
  rows = std::min<size_t>(rows, kEntriesAtOnce);
  column.nulls.Reserve(rows);
  (column.width > 0 ? column.data : column.ends).Reserve(rows * (column.width > 0 ? column.width : sizeof(uint64_t)));
  const auto append = [&](auto value) { column.Append(value); };
  switch (reader.type()) {
    case Physical::BOOLEAN:
      ReadEntries<parquet::BoolReader>(reader, page, append);
      break;
    case Physical::INT32:
      ReadIntegers<parquet::Int32Reader>(reader, page);
      break;
    case Physical::INT64:
      ReadIntegers<parquet::Int64Reader>(reader, page);
      break;
    case Physical::FLOAT:
      ReadEntries<parquet::FloatReader>(
          reader, page, [&](float value) { type.kind == Kind::kFloat ? append(value) : append(double{value}); });
      break;
    case Physical::DOUBLE:
      ReadEntries<parquet::DoubleReader>(reader, page, append);
      break;
    case Physical::BYTE_ARRAY:
      ReadEntries<parquet::ByteArrayReader>(
          reader, page, [&](parquet::ByteArray value) { column.AppendBytes(ViewOf(value.ptr, value.len)); });
      break;
    default:
      const size_t width = reader.descr()->type_length();
      ReadEntries<parquet::FixedLenByteArrayReader>(reader, page, [&](parquet::FixedLenByteArray value) {
        append(type.kind == Kind::kUuid ? Load<Int128>(value.ptr) : FromBigEndian(ViewOf(value.ptr, width)));
      });
  }
  for (size_t entry = 0; entry < page.repetitions.size(); ++entry) {
    if (page.repetitions[entry] == 0) page.row_starts.push_back(entry);
  }
  return page;
}

}  // namespace firn::engine
