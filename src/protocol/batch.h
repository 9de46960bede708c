#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/buffer.h"
#include "common/fields.h"
#include "iceberg/values/schema.h"

namespace firn::protocol {

// The values of one column. Every row has a slot, NULL or not, in the column and in a struct's children.
// Fixed-width values are little-endian. Dates and timestamps count from 1970, not from PostgreSQL's epoch. A decimal
// takes 16 bytes, and a uuid is its 16 bytes in order.
struct Column {
  enum class Shape : uint8_t { kFixed, kBytes, kList, kStruct };

  static Column For(const iceberg::Type& type);
  Column EmptyCopy() const;

  size_t size() const { return nulls.size(); }
  size_t ByteSize() const;
  bool IsNull(size_t row) const { return nulls.data()[row] != 0; }
  template <class T>
  T At(size_t row) const {
    return Load<T>(data.data() + row * sizeof(T));
  }
  // Where a row's bytes, or its list's elements, start and end.
  uint64_t Start(size_t row) const { return row == 0 ? 0 : End(row - 1); }
  uint64_t End(size_t row) const { return Load<uint64_t>(ends.data() + row * sizeof(uint64_t)); }
  std::string_view BytesAt(size_t row) const {
    if (shape == Shape::kFixed) return {data.data() + row * width, width};
    return {data.data() + Start(row), End(row) - Start(row)};
  }
  iceberg::Literal LiteralAt(const iceberg::Type& type, size_t row) const;

  void AppendNull();
  template <class T>
  void Append(T value) {
    nulls.AppendValue<char>(0);
    data.AppendValue(value);
  }
  void AppendBytes(std::string_view bytes) {
    data.Append(bytes);
    EndValue();
  }
  // Makes a row of what was added to `data` or to the children since the last one.
  void EndValue() {
    nulls.AppendValue<char>(0);
    if (shape == Shape::kBytes) ends.AppendValue<uint64_t>(data.size());
    if (shape == Shape::kList) ends.AppendValue<uint64_t>(children[0].size());
  }
  void AppendRows(const Column& source, size_t first, size_t count);
  // Also removes a value that was left half-appended.
  void Truncate(size_t rows);

  Shape shape = Shape::kFixed;
  uint8_t width = 0;
  Buffer nulls;  // A byte for each row: 1 for NULL.
  Buffer data;
  Buffer ends;  // A uint64_t for each row, for kBytes and kList only. See End.
  std::vector<Column> children;
  FIRN_FIELDS(shape, width, nulls, data, ends, children)
};

// Rows as they travel between the backend and the engine.
struct Batch {
  static Batch For(const iceberg::Schema& schema);
  Batch EmptyCopy() const;
  Batch Slice(size_t first, size_t count) const;

  size_t ByteSize() const;
  void AppendRows(const Batch& source, size_t first, size_t count);
  void Truncate(size_t row_count);

  uint64_t rows = 0;
  std::vector<Column> columns;
  FIRN_FIELDS(rows, columns)
};

}  // namespace firn::protocol
