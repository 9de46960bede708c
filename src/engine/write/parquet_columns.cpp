#include "engine/write/parquet_columns.h"

#include <parquet/column_writer.h>

#include "common/error.h"
#include "common/text.h"

namespace firn::engine {
namespace {

using iceberg::Kind;
using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using protocol::Column;

struct Primitive {
  parquet::Type::type physical;
  std::shared_ptr<const LogicalType> logical = LogicalType::None();
  int length = -1;
};

Primitive PrimitiveFor(const iceberg::Type& type) {
  using enum parquet::Type::type;
  switch (type.kind) {
    case Kind::kBoolean:
      return {BOOLEAN};
    case Kind::kInt:
      return {INT32};
    case Kind::kLong:
      return {INT64};
    case Kind::kFloat:
      return {FLOAT};
    case Kind::kDouble:
      return {DOUBLE};
    case Kind::kDate:
      return {INT32, LogicalType::Date()};
    case Kind::kTime:
      return {INT64, LogicalType::Time(false, LogicalType::TimeUnit::MICROS)};
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return {INT64, LogicalType::Timestamp(type.kind == Kind::kTimestampTz, LogicalType::TimeUnit::MICROS)};
    case Kind::kString:
      return {BYTE_ARRAY, LogicalType::String()};
    case Kind::kUuid:
      return {FIXED_LEN_BYTE_ARRAY, LogicalType::UUID(), 16};
    case Kind::kDecimal: {
      const auto decimal = LogicalType::Decimal(type.precision, type.scale);
      if (type.precision <= 18) return {type.precision <= 9 ? INT32 : INT64, decimal};
      return {FIXED_LEN_BYTE_ARRAY, decimal, iceberg::DecimalWidth(type.precision)};
    }
    default:
      return {BYTE_ARRAY};
  }
}

parquet::schema::NodeVector ToNodes(const iceberg::Schema& fields) {
  parquet::schema::NodeVector nodes;
  for (const iceberg::Field& field : fields) {
    const auto repetition = field.required ? Repetition::REQUIRED : Repetition::OPTIONAL;
    if (field.type.kind == Kind::kStruct) {
      nodes.push_back(GroupNode::Make(field.name, repetition, ToNodes(field.type.fields), nullptr, field.id));
    } else if (field.type.kind == Kind::kList) {
      const NodePtr repeated = GroupNode::Make("list", Repetition::REPEATED, ToNodes(field.type.fields));
      nodes.push_back(GroupNode::Make(field.name, repetition, {repeated}, LogicalType::List(), field.id));
    } else {
      const Primitive leaf = PrimitiveFor(field.type);
      nodes.push_back(parquet::schema::PrimitiveNode::Make(field.name, repetition, leaf.logical, leaf.physical,
                                                           leaf.length, field.id));
    }
  }
  return nodes;
}

// The definition and repetition levels of a leaf column's entries, worked out one level of nesting at a time.
struct Entries {
  static constexpr size_t kAbsent = SIZE_MAX;

  void Add(size_t row, int16_t definition, int16_t repetition) {
    rows.push_back(row);
    definitions.push_back(definition);
    repetitions.push_back(repetition);
  }

  std::vector<size_t> rows;  // In the column at this level; kAbsent under a NULL or an empty list.
  std::vector<int16_t> definitions;
  std::vector<int16_t> repetitions;
  int16_t list_depth = 0;
};

void ApplyNulls(const iceberg::Field& field, const Column& column, Entries& entries) {
  for (size_t i = 0; i < entries.rows.size(); ++i) {
    size_t& row = entries.rows[i];
    if (row == Entries::kAbsent) continue;
    if (!column.IsNull(row)) {
      if (!field.required) ++entries.definitions[i];
    } else if (field.required) {
      throw Error(sqlstate::kNotNullViolation, "null value in required column " + Quoted(field.name));
    } else {
      row = Entries::kAbsent;
    }
  }
}

Entries ElementsOf(const Column& lists, const Entries& entries) {
  Entries elements{.list_depth = static_cast<int16_t>(entries.list_depth + 1)};
  for (size_t i = 0; i < entries.rows.size(); ++i) {
    const size_t row = entries.rows[i];
    if (row == Entries::kAbsent || lists.Start(row) == lists.End(row)) {
      elements.Add(Entries::kAbsent, entries.definitions[i], entries.repetitions[i]);
      continue;
    }
    for (size_t element = lists.Start(row); element < lists.End(row); ++element) {
      elements.Add(element, static_cast<int16_t>(entries.definitions[i] + 1),
                   element == lists.Start(row) ? entries.repetitions[i] : elements.list_depth);
    }
  }
  return elements;
}

template <class Writer>
void WriteValues(parquet::ColumnWriter& writer, const Entries& entries, const auto& value_at) {
  using Value = typename Writer::T;
  const auto values = std::make_unique_for_overwrite<Value[]>(entries.rows.size());
  size_t count = 0;
  for (const size_t row : entries.rows) {
    if (row == Entries::kAbsent) continue;
    values[count] = static_cast<Value>(value_at(row));
    ++count;
  }
  static_cast<Writer&>(writer).WriteBatch(std::ssize(entries.rows), entries.definitions.data(),
                                          entries.repetitions.data(), values.get());
}

template <class Writer>
void WriteNumbers(parquet::ColumnWriter& writer, const Column& column, const Entries& entries) {
  // A Column has 16 little-endian bytes for each decimal. If Parquet stores it as INT32 or INT64, the low bytes are
  // taken.
  WriteValues<Writer>(writer, entries,
                      [&](size_t row) { return Load<typename Writer::T>(column.data.data() + row * column.width); });
}

const uint8_t* Unsigned(const char* bytes) { return reinterpret_cast<const uint8_t*>(bytes); }

void WriteFixedBytes(parquet::ColumnWriter& writer, Kind kind, const Column& column, const Entries& entries) {
  const size_t width = writer.descr()->type_length();
  std::string big_endian(kind == Kind::kDecimal ? entries.rows.size() * width : 0, 0);
  char* next = big_endian.data();
  WriteValues<parquet::FixedLenByteArrayWriter>(writer, entries, [&](size_t row) {
    const char* bytes = column.BytesAt(row).data();
    if (kind != Kind::kDecimal) return Unsigned(bytes);
    char* const start = next;
    next = std::reverse_copy(bytes, bytes + width, start);
    return Unsigned(start);
  });
}

void WriteLeaf(parquet::ColumnWriter& writer, Kind kind, const Column& column, const Entries& entries) {
  switch (writer.type()) {
    case parquet::Type::BOOLEAN:
      return WriteNumbers<parquet::BoolWriter>(writer, column, entries);
    case parquet::Type::INT32:
      return WriteNumbers<parquet::Int32Writer>(writer, column, entries);
    case parquet::Type::INT64:
      return WriteNumbers<parquet::Int64Writer>(writer, column, entries);
    case parquet::Type::FLOAT:
      return WriteNumbers<parquet::FloatWriter>(writer, column, entries);
    case parquet::Type::DOUBLE:
      return WriteNumbers<parquet::DoubleWriter>(writer, column, entries);
    case parquet::Type::BYTE_ARRAY:
      return WriteValues<parquet::ByteArrayWriter>(writer, entries, [&](size_t row) {
        const std::string_view bytes = column.BytesAt(row);
        // Parquet takes a null pointer for no value at all.
        return parquet::ByteArray(bytes.size(), Unsigned(bytes.empty() ? "" : bytes.data()));
      });
    default:
      return WriteFixedBytes(writer, kind, column, entries);
  }
}

void WriteField(parquet::RowGroupWriter& row_group, const iceberg::Field& field, const Column& column,
                Entries entries) {
  ApplyNulls(field, column, entries);
  if (field.type.kind == Kind::kList) {
    WriteField(row_group, field.type.fields[0], column.children[0], ElementsOf(column, entries));
  } else if (field.type.kind == Kind::kStruct) {
    for (size_t i = 0; i < column.children.size(); ++i) {
      WriteField(row_group, field.type.fields[i], column.children[i], entries);
    }
  } else {
    WriteLeaf(*row_group.NextColumn(), field.type.kind, column, entries);
  }
}

}  // namespace

std::shared_ptr<GroupNode> ToParquetSchema(const iceberg::Schema& schema) {
  return std::static_pointer_cast<GroupNode>(GroupNode::Make("table", Repetition::REQUIRED, ToNodes(schema)));
}

void WriteParquetColumn(parquet::RowGroupWriter& row_group, const iceberg::Field& field, const Column& column,
                        size_t first, size_t count) {
  Entries entries{std::vector<size_t>(count), std::vector<int16_t>(count), std::vector<int16_t>(count)};
  for (size_t i = 0; i < count; ++i) entries.rows[i] = first + i;
  WriteField(row_group, field, column, std::move(entries));
}

}  // namespace firn::engine
