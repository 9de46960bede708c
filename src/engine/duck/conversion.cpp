#include "engine/duck/conversion.h"

#include <duckdb/common/types/uuid.hpp>
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>

#include "common/error.h"
#include "engine/duck/row_sizes.h"
#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using duckdb::PhysicalType;
using duckdb::Value;
using iceberg::Kind;
using protocol::Column;

LogicalType StructOf(const iceberg::Schema& fields) {
  duckdb::child_list_t<LogicalType> members;
  // Members are named m0, m1, ...: DuckDB's names ignore case, and SQL for the engine must hold no text of a user's.
  for (const iceberg::Field& field : fields)
    members.emplace_back(duckdb::Identifier("m" + std::to_string(members.size())), ToDuckType(field.type));
  return LogicalType::STRUCT(std::move(members));
}

// Builds the value without DuckDB's check of its precision: a filter's bound may be just out of range.
Value DecimalValue(const iceberg::Type& type, Int128 unscaled) {
  const auto precision = static_cast<uint8_t>(type.precision);
  const auto scale = static_cast<uint8_t>(type.scale);
  if (precision <= 18) return Value::DECIMAL(static_cast<int64_t>(unscaled), precision, scale);
  return Value::DECIMAL(ToHugeint(unscaled), precision, scale);
}

using Values = duckdb::RecursiveUnifiedVectorFormat;

// An empty column for values of `type`.
Column ColumnFor(const LogicalType& type) {
  switch (type.InternalType()) {
    case PhysicalType::VARCHAR:
      return {Column::Shape::kBytes};
    case PhysicalType::LIST:
      return {.shape = Column::Shape::kList, .children = {ColumnFor(duckdb::ListType::GetChildType(type))}};
    case PhysicalType::STRUCT: {
      Column column{Column::Shape::kStruct};
      for (const auto& [name, member] : duckdb::StructType::GetChildTypes(type))
        column.children.push_back(ColumnFor(member));
      return column;
    }
    default:
      const bool is_decimal = type.id() == LogicalTypeId::DECIMAL;
      return {.width = static_cast<uint8_t>(is_decimal ? sizeof(Int128) : duckdb::GetTypeIdSize(type.InternalType()))};
  }
}

// `Stored` is what the vector holds, and `Wanted` what the column does.
template <class Stored, class Wanted = Stored>
void AppendNumbers(const duckdb::UnifiedVectorFormat& format, size_t first, size_t count, Column& column) {
  const auto* values = reinterpret_cast<const Stored*>(format.data);
  char* out = column.data.Extend(count * sizeof(Wanted));
  if (std::is_same_v<Stored, Wanted> && !format.sel->IsSet()) {
    std::memcpy(out, values + first, count * sizeof(Wanted));
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    const Wanted value = values[format.sel->get_index(first + i)];
    std::memcpy(out + i * sizeof value, &value, sizeof value);
  }
}

void AppendFixed(const Values& values, size_t first, size_t count, Column& column) {
  const duckdb::UnifiedVectorFormat& format = values.unified;
  if (values.logical_type.id() == LogicalTypeId::UUID) {
    for (size_t row = first; row < first + count; ++row) {
      duckdb::UUID::ToBlob(reinterpret_cast<const duckdb::hugeint_t*>(format.data)[format.sel->get_index(row)],
                           reinterpret_cast<duckdb::data_ptr_t>(column.data.Extend(column.width)));
    }
    return;
  }
  const bool is_decimal = values.logical_type.id() == LogicalTypeId::DECIMAL;
  switch (duckdb::GetTypeIdSize(values.logical_type.InternalType())) {
    case sizeof(int8_t):
      return AppendNumbers<int8_t>(format, first, count, column);
    case sizeof(int16_t):
      return (is_decimal ? AppendNumbers<int16_t, Int128> : AppendNumbers<int16_t>)(format, first, count, column);
    case sizeof(int32_t):
      return (is_decimal ? AppendNumbers<int32_t, Int128> : AppendNumbers<int32_t>)(format, first, count, column);
    case sizeof(int64_t):
      return (is_decimal ? AppendNumbers<int64_t, Int128> : AppendNumbers<int64_t>)(format, first, count, column);
    default:
      return AppendNumbers<duckdb::hugeint_t>(format, first, count, column);
  }
}

// Reads the vector as it is. Flattening it would change buffers that other threads may share.
void AppendValues(const Values& values, size_t first, size_t count, Column& column) {
  if (count == 0) return;
  const duckdb::UnifiedVectorFormat& format = values.unified;
  char* nulls = column.nulls.Extend(count);
  std::memset(nulls, 0, count);
  if (format.validity.CanHaveNull()) {
    for (size_t i = 0; i < count; ++i)
      nulls[i] = format.validity.RowIsValidUnsafe(format.sel->get_index(first + i)) ? 0 : 1;
  }
  switch (column.shape) {
    case Column::Shape::kFixed:
      AppendFixed(values, first, count, column);
      break;
    case Column::Shape::kStruct:
      for (size_t i = 0; i < column.children.size(); ++i)
        AppendValues(values.children[i], first, count, column.children[i]);
      break;
    case Column::Shape::kBytes:
      for (size_t i = 0; i < count; ++i) {
        const auto& text = reinterpret_cast<const duckdb::string_t*>(format.data)[format.sel->get_index(first + i)];
        if (nulls[i] == 0) column.data.Append({text.GetData(), text.GetSize()});
        column.ends.AppendValue<uint64_t>(column.data.size());
      }
      break;
    case Column::Shape::kList:
      // In DuckDB, each list is an offset and a length anywhere in the child vector. In a Column, they are consecutive.
      for (size_t i = 0; i < count; ++i) {
        const auto& list = reinterpret_cast<const duckdb::list_entry_t*>(format.data)[format.sel->get_index(first + i)];
        if (nulls[i] == 0) AppendValues(values.children[0], list.offset, list.length, column.children[0]);
        column.ends.AppendValue<uint64_t>(column.children[0].size());
      }
  }
}

// A Column has 16 little-endian bytes for each decimal. A vector may keep only the low ones.
void FromFixedColumn(const Column& column, duckdb::Vector& vector) {
  const size_t width = duckdb::GetTypeIdSize(vector.GetType().InternalType());
  const duckdb::data_ptr_t out = duckdb::FlatVector::GetDataMutable(vector);
  if (width == column.width) {
    std::ranges::copy(column.data.view(), reinterpret_cast<char*>(out));
    return;
  }
  for (size_t row = 0; row < column.size(); ++row) std::memcpy(out + row * width, column.BytesAt(row).data(), width);
}

void FromListColumn(const Column& column, duckdb::Vector& vector) {
  const Column& elements = column.children[0];
  duckdb::ListVector::Reserve(vector, elements.size());
  FromColumn(elements, duckdb::ListVector::GetChildMutable(vector));
  duckdb::ListVector::SetListSize(vector, elements.size());
  auto* lists = duckdb::FlatVector::GetDataMutable<duckdb::list_entry_t>(vector);
  for (size_t row = 0; row < column.size(); ++row)
    lists[row] = {column.Start(row), column.End(row) - column.Start(row)};
}

}  // namespace

LogicalType ToDuckType(const iceberg::Type& type) {
  switch (type.kind) {
    case Kind::kBoolean:
      return LogicalTypeId::BOOLEAN;
    case Kind::kInt:
      return LogicalTypeId::INTEGER;
    case Kind::kLong:
      return LogicalTypeId::BIGINT;
    case Kind::kFloat:
      return LogicalTypeId::FLOAT;
    case Kind::kDouble:
      return LogicalTypeId::DOUBLE;
    case Kind::kDate:
      return LogicalTypeId::DATE;
    case Kind::kTime:
      return LogicalTypeId::TIME;
    case Kind::kTimestamp:
      return LogicalTypeId::TIMESTAMP;
    case Kind::kTimestampTz:
      return LogicalTypeId::TIMESTAMP_TZ;
    case Kind::kString:
      return LogicalTypeId::VARCHAR;
    case Kind::kUuid:
      return LogicalTypeId::UUID;
    case Kind::kBinary:
      return LogicalTypeId::BLOB;
    case Kind::kDecimal:
      return LogicalType::DECIMAL(type.precision, type.scale);
    case Kind::kStruct:
      return StructOf(type.fields);
    case Kind::kList:
      return LogicalType::LIST(ToDuckType(type.fields.at(0).type));
  }
  throw InternalError("unknown kind of Iceberg type");
}

Value ToDuckValue(const iceberg::Type& type, const iceberg::Literal& value) {
  if (iceberg::IsNull(value)) return Value(ToDuckType(type));
  switch (type.kind) {
    case Kind::kBoolean:
      return Value::BOOLEAN(std::get<bool>(value));
    case Kind::kInt:
      return Value::INTEGER(static_cast<int32_t>(std::get<int64_t>(value)));
    case Kind::kLong:
      return Value::BIGINT(std::get<int64_t>(value));
    case Kind::kFloat:
      return Value::FLOAT(static_cast<float>(std::get<double>(value)));
    case Kind::kDouble:
      return Value::DOUBLE(std::get<double>(value));
    case Kind::kDate:
      return Value::DATE(duckdb::date_t(static_cast<int32_t>(std::get<int64_t>(value))));
    case Kind::kTime:
      return Value::TIME(duckdb::dtime_t(std::get<int64_t>(value)));
    case Kind::kTimestamp:
      return Value::TIMESTAMP(duckdb::timestamp_t(std::get<int64_t>(value)));
    case Kind::kTimestampTz:
      return Value::TIMESTAMPTZ(duckdb::timestamp_tz_t(std::get<int64_t>(value)));
    case Kind::kString:
      return {std::get<std::string>(value)};
    case Kind::kUuid:
      return Value::UUID(duckdb::UUID::FromBlob(duckdb::const_data_ptr_cast(std::get<std::string>(value).data())));
    case Kind::kBinary:
      return Value::BLOB_RAW(std::get<std::string>(value));
    case Kind::kDecimal:
      return DecimalValue(type, std::get<Int128>(value));
    default:
      throw InternalError("a nested type has no literals");
  }
}

protocol::Batch ToBatch(const duckdb::DataChunk& chunk) {
  CheckMayAllocate(RowSizes(chunk).Bytes(0, chunk.size()), /*copies=*/2);  // The batch, and then its encoding.
  protocol::Batch batch{chunk.size()};
  for (const duckdb::Vector& vector : chunk.data) {
    Values values;
    duckdb::Vector::RecursiveToUnifiedFormat(vector, values);
    AppendValues(values, 0, chunk.size(), batch.columns.emplace_back(ColumnFor(vector.GetType())));
  }
  return batch;
}

void FromColumn(const Column& column, duckdb::Vector& vector) {
  if (column.shape == Column::Shape::kList) FromListColumn(column, vector);
  if (column.shape == Column::Shape::kStruct) {
    for (size_t i = 0; i < column.children.size(); ++i)
      FromColumn(column.children[i], duckdb::StructVector::GetEntries(vector)[i]);
  }
  const bool is_uuid = vector.GetType().id() == LogicalTypeId::UUID;
  if (column.shape == Column::Shape::kFixed && !is_uuid) FromFixedColumn(column, vector);
  for (size_t row = 0; row < column.size(); ++row) {
    if (column.IsNull(row)) {
      duckdb::FlatVector::SetNull(vector, row, true);
    } else if (is_uuid) {
      duckdb::FlatVector::GetDataMutable<duckdb::hugeint_t>(vector)[row] =
          duckdb::UUID::FromBlob(reinterpret_cast<duckdb::const_data_ptr_t>(column.BytesAt(row).data()));
    } else if (column.shape == Column::Shape::kBytes) {
      const std::string_view bytes = column.BytesAt(row);
      duckdb::FlatVector::GetDataMutable<duckdb::string_t>(vector)[row] =
          duckdb::StringVector::AddStringOrBlob(vector, bytes.data(), bytes.size());
    }
  }
}

}  // namespace firn::engine
