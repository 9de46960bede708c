#include "engine/duck/conversion.h"

#include <duckdb/common/types/uuid.hpp>
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>

#include "common/error.h"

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

// Flattens `vector` in place.
Column ToColumn(duckdb::Vector& vector, size_t count);

template <class T>
void WidenDecimals(duckdb::Vector& vector, size_t count, Column& column) {
  const T* values = duckdb::FlatVector::GetData<T>(vector);
  for (size_t row = 0; row < count; ++row) column.data.AppendValue(Int128{values[row]});
}

void CopyFixed(duckdb::Vector& vector, size_t count, Column& column) {
  const LogicalType& type = vector.GetType();
  const PhysicalType physical = type.InternalType();
  const bool is_decimal = type.id() == LogicalTypeId::DECIMAL;
  column.width = is_decimal ? sizeof(Int128) : duckdb::GetTypeIdSize(physical);
  if (is_decimal && physical == PhysicalType::INT16) {
    WidenDecimals<int16_t>(vector, count, column);
  } else if (is_decimal && physical == PhysicalType::INT32) {
    WidenDecimals<int32_t>(vector, count, column);
  } else if (is_decimal && physical == PhysicalType::INT64) {
    WidenDecimals<int64_t>(vector, count, column);
  } else if (type.id() != LogicalTypeId::UUID) {
    column.data.Append({reinterpret_cast<const char*>(duckdb::FlatVector::GetData(vector)), count * column.width});
  } else {
    const auto* values = duckdb::FlatVector::GetData<duckdb::hugeint_t>(vector);
    for (size_t row = 0; row < count; ++row) {
      duckdb::UUID::ToBlob(values[row], reinterpret_cast<duckdb::data_ptr_t>(column.data.Extend(column.width)));
    }
  }
}

void CopyStrings(duckdb::Vector& vector, size_t count, Column& column) {
  column.shape = Column::Shape::kBytes;
  const auto* values = duckdb::FlatVector::GetData<duckdb::string_t>(vector);
  for (size_t row = 0; row < count; ++row) {
    if (!column.IsNull(row)) column.data.Append({values[row].GetData(), values[row].GetSize()});
    column.ends.AppendValue<uint64_t>(column.data.size());
  }
}

// In DuckDB, each list is an offset and a length anywhere in the child vector. In a Column, lists are consecutive.
void CopyLists(duckdb::Vector& vector, size_t count, Column& column) {
  column.shape = Column::Shape::kList;
  const Column elements =
      ToColumn(duckdb::ListVector::GetChildMutable(vector), duckdb::ListVector::GetListSize(vector));
  Column& ordered = column.children.emplace_back(elements.EmptyCopy());
  const auto* lists = duckdb::FlatVector::GetData<duckdb::list_entry_t>(vector);
  for (size_t row = 0; row < count; ++row) {
    if (!column.IsNull(row)) ordered.AppendRows(elements, lists[row].offset, lists[row].length);
    column.ends.AppendValue<uint64_t>(ordered.size());
  }
}

Column ToColumn(duckdb::Vector& vector, size_t count) {
  vector.Flatten();
  Column column;
  const duckdb::ValidityMask& validity = duckdb::FlatVector::Validity(vector);
  char* nulls = column.nulls.Extend(count);
  std::memset(nulls, 0, count);
  if (validity.CanHaveNull()) {
    for (size_t row = 0; row < count; ++row) nulls[row] = validity.RowIsValidUnsafe(row) ? 0 : 1;
  }
  switch (vector.GetType().InternalType()) {
    case PhysicalType::VARCHAR:
      CopyStrings(vector, count, column);
      break;
    case PhysicalType::LIST:
      CopyLists(vector, count, column);
      break;
    case PhysicalType::STRUCT:
      column.shape = Column::Shape::kStruct;
      for (auto& member : duckdb::StructVector::GetEntries(vector)) column.children.push_back(ToColumn(member, count));
      break;
    default:
      CopyFixed(vector, count, column);
  }
  return column;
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

protocol::Batch ToBatch(duckdb::DataChunk& chunk) {
  protocol::Batch batch{chunk.size()};
  for (duckdb::Vector& vector : chunk.data) batch.columns.push_back(ToColumn(vector, chunk.size()));
  return batch;
}

void FromColumn(const Column& column, duckdb::Vector& vector) {
  for (size_t i = 0; i < column.children.size(); ++i)
    FromColumn(column.children[i], duckdb::StructVector::GetEntries(vector)[i]);
  const bool is_uuid = vector.GetType().id() == LogicalTypeId::UUID;
  if (column.shape == Column::Shape::kFixed && !is_uuid)
    std::memcpy(duckdb::FlatVector::GetDataMutable(vector), column.data.data(), column.data.size());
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
