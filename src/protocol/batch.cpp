#include "protocol/batch.h"

#include <cstring>

namespace firn::protocol {
namespace {

using iceberg::Kind;

uint8_t WidthOf(Kind kind) {
  switch (kind) {
    case Kind::kBoolean:
      return 1;
    case Kind::kInt:
    case Kind::kFloat:
    case Kind::kDate:
      return 4;
    case Kind::kUuid:
    case Kind::kDecimal:
      return 16;
    default:
      return 8;
  }
}

}  // namespace

Column Column::For(const iceberg::Type& type) {
  if (type.kind == Kind::kString || type.kind == Kind::kBinary) return {Shape::kBytes};
  if (!type.IsNested()) return {Shape::kFixed, WidthOf(type.kind)};
  return {.shape = type.kind == Kind::kList ? Shape::kList : Shape::kStruct,
          .children = Batch::For(type.fields).columns};
}

Column Column::EmptyCopy() const {
  Column copy{shape, width};
  for (const Column& child : children) copy.children.push_back(child.EmptyCopy());
  return copy;
}

size_t Column::ByteSize() const {
  size_t bytes = nulls.size() + data.size() + ends.size();
  for (const Column& child : children) bytes += child.ByteSize();
  return bytes;
}

iceberg::Literal Column::LiteralAt(const iceberg::Type& type, size_t row) const {
  if (IsNull(row)) return {};
  if (type.kind == Kind::kDecimal) return At<Int128>(row);
  return iceberg::DecodeLiteral(type, BytesAt(row));
}

void Column::AppendNull() {
  if (shape == Shape::kFixed) std::memset(data.Extend(width), 0, width);
  if (shape == Shape::kStruct) {
    for (Column& child : children) child.AppendNull();
  }
  EndValue();
  nulls.data()[size() - 1] = 1;
}

void Column::AppendRows(const Column& source, size_t first, size_t count) {
  if (count == 0) return;
  nulls.Append({source.nulls.data() + first, count});
  if (shape == Shape::kFixed) {
    data.Append({source.data.data() + first * width, count * width});
    return;
  }
  if (shape == Shape::kStruct) {
    for (size_t i = 0; i < children.size(); ++i) children[i].AppendRows(source.children[i], first, count);
    return;
  }
  const uint64_t start = source.Start(first);
  const uint64_t length = source.End(first + count - 1) - start;
  const uint64_t base = shape == Shape::kBytes ? data.size() : children[0].size();
  for (size_t row = first; row < first + count; ++row) ends.AppendValue(source.End(row) - start + base);
  if (shape == Shape::kBytes) {
    data.Append({source.data.data() + start, length});
  } else {
    children[0].AppendRows(source.children[0], start, length);
  }
}

void Column::Truncate(size_t rows) {
  nulls.Truncate(rows);
  ends.Truncate(rows * sizeof(uint64_t));
  data.Truncate(shape == Shape::kBytes ? Start(rows) : rows * width);
  for (Column& child : children) child.Truncate(shape == Shape::kList ? Start(rows) : rows);
}

Batch Batch::For(const iceberg::Schema& schema) {
  Batch batch;
  for (const iceberg::Field& field : schema) batch.columns.push_back(Column::For(field.type));
  return batch;
}

Batch Batch::EmptyCopy() const {
  Batch copy;
  for (const Column& column : columns) copy.columns.push_back(column.EmptyCopy());
  return copy;
}

Batch Batch::Slice(size_t first, size_t count) const {
  Batch slice = EmptyCopy();
  slice.AppendRows(*this, first, count);
  return slice;
}

size_t Batch::ByteSize() const {
  size_t bytes = 0;
  for (const Column& column : columns) bytes += column.ByteSize();
  return bytes;
}

void Batch::AppendRows(const Batch& source, size_t first, size_t count) {
  for (size_t i = 0; i < columns.size(); ++i) columns[i].AppendRows(source.columns[i], first, count);
  rows += count;
}

void Batch::Truncate(size_t row_count) {
  for (Column& column : columns) column.Truncate(row_count);
  rows = row_count;
}

}  // namespace firn::protocol
