#include "engine/duck/row_sizes.h"

#include <duckdb/common/type_visitor.hpp>
#include <duckdb/common/vector/dictionary_vector.hpp>
#include <optional>

namespace firn::engine {
namespace {

template <class T>
size_t SumOverValues(const duckdb::UnifiedVectorFormat& format, size_t first, size_t count, const auto& bytes_of) {
  const T* values = reinterpret_cast<const T*>(format.data);
  size_t bytes = count * sizeof(T);
  if (format.validity.CanHaveNull()) {
    for (size_t row = first; row < first + count; ++row) {
      const size_t index = format.sel->get_index(row);
      if (format.validity.RowIsValidUnsafe(index)) bytes += bytes_of(values[index]);
    }
  } else if (const duckdb::sel_t* indexes = format.sel->data()) {
    for (size_t row = first; row < first + count; ++row) bytes += bytes_of(values[indexes[row]]);
  } else {
    for (size_t row = first; row < first + count; ++row) bytes += bytes_of(values[row]);
  }
  return bytes;
}

size_t BytesOfValues(const duckdb::RecursiveUnifiedVectorFormat& column, size_t first, size_t count) {
  switch (const duckdb::PhysicalType type = column.logical_type.InternalType()) {
    case duckdb::PhysicalType::VARCHAR:
      return SumOverValues<duckdb::string_t>(column.unified, first, count,
                                             [](const duckdb::string_t& text) { return text.GetSize(); });
    case duckdb::PhysicalType::LIST:
      return SumOverValues<duckdb::list_entry_t>(column.unified, first, count, [&](const duckdb::list_entry_t& list) {
        return BytesOfValues(column.children[0], list.offset, list.length);
      });
    case duckdb::PhysicalType::STRUCT: {
      size_t bytes = 0;
      for (const auto& member : column.children) bytes += BytesOfValues(member, first, count);
      return bytes;
    }
    default:
      return count * duckdb::GetTypeIdSize(type);
  }
}

// Many columns have a small dictionary of short strings. It is cheaper to count the longest for each row than to look
// every row up.
std::optional<size_t> LongestOfFewShortStrings(const duckdb::Vector& column) {
  constexpr size_t kFewEntries = 256;
  constexpr size_t kShortBytes = 64;
  if (column.GetVectorType() != duckdb::VectorType::DICTIONARY_VECTOR ||
      column.GetType().InternalType() != duckdb::PhysicalType::VARCHAR) {
    return std::nullopt;
  }
  const duckdb::optional_idx count = duckdb::DictionaryVector::DictionarySize(column);
  if (!count.IsValid() || count.GetIndex() > kFewEntries) return std::nullopt;
  duckdb::UnifiedVectorFormat entries;
  duckdb::DictionaryVector::Child(column).ToUnifiedFormat(entries);
  size_t longest = 0;
  SumOverValues<duckdb::string_t>(entries, 0, count.GetIndex(), [&](const duckdb::string_t& text) {
    longest = std::max<size_t>(longest, text.GetSize());
    return 0;
  });
  return longest <= kShortBytes ? std::optional(longest) : std::nullopt;
}

}  // namespace

bool HasVariableSize(const duckdb::LogicalType& type) {
  return duckdb::TypeVisitor::Contains(type, [](const duckdb::LogicalType& part) {
    return part.InternalType() == duckdb::PhysicalType::VARCHAR || part.InternalType() == duckdb::PhysicalType::LIST;
  });
}

RowSizes::RowSizes(const duckdb::DataChunk& chunk) {
  variable_columns_.reserve(chunk.ColumnCount());
  for (const duckdb::Vector& column : chunk.data) {
    const duckdb::PhysicalType type = column.GetType().InternalType();
    if (duckdb::TypeIsConstantSize(type)) {
      fixed_row_bytes_ += duckdb::GetTypeIdSize(type);
    } else if (const std::optional<size_t> longest = LongestOfFewShortStrings(column)) {
      fixed_row_bytes_ += sizeof(duckdb::string_t) + *longest;
    } else {
      duckdb::Vector::RecursiveToUnifiedFormat(column, variable_columns_.emplace_back());
    }
  }
}

size_t RowSizes::Bytes(size_t first, size_t count) const {
  size_t bytes = count * fixed_row_bytes_;
  for (const auto& column : variable_columns_) bytes += BytesOfValues(column, first, count);
  return bytes;
}

}  // namespace firn::engine
