#pragma once

// Reads single rows of a table's column from a PagedFile. It undoes what write/parquet_columns.h does: a struct or a
// list is put together from the levels of its leaves.

#include "engine/lookup/paged_file.h"

namespace firn::engine {

class ColumnReader {
 public:
  // Nothing if the file has the column in a form that only DuckDB's reader knows. Both arguments must outlive it.
  static std::optional<ColumnReader> For(PagedFile& file, const iceberg::Field& column);

  // Nothing if the file was written before the column was added. Only for a column of a primitive type.
  std::optional<Leaf> leaf() const { return cursors_.empty() ? std::nullopt : std::optional(cursors_[0].leaf); }

  // Appends the value of the row at `position`. It is quickest if the positions ascend.
  void Read(uint64_t position, protocol::Column& out);

 private:
  // The column, or a part of it.
  struct Node {
    const iceberg::Field* field = nullptr;
    int16_t definition = 0;  // The least level at which it is not NULL.
    int16_t repetition = 0;  // For a list, the level at which it has another element.
    size_t first_cursor = 0;
    size_t end_cursor = 0;  // It has none if the file lacks it.
    std::vector<Node> members;
  };

  // The next entry of a leaf.
  struct Cursor {
    Leaf leaf;
    RowRange rows;  // Of `page`.
    std::shared_ptr<const LeafPage> page;
    size_t entry = 0;
  };

  explicit ColumnReader(PagedFile& file) : file_(&file) {}

  // `node` has its parent's levels. Returns false for a form that is not known.
  bool Match(const parquet::schema::GroupNode& parent, const iceberg::Field& field, Node& node);
  bool MatchList(const parquet::schema::GroupNode& list, Node& node);
  void Seek(Cursor& cursor, uint64_t position);
  Cursor& Checked(size_t cursor);
  void Assemble(const Node& node, protocol::Column& out);

  PagedFile* file_;
  Node root_;
  std::vector<Cursor> cursors_;
};

}  // namespace firn::engine
