#include "engine/lookup/column_reader.h"

namespace firn::engine {
namespace {

using iceberg::Kind;
using parquet::schema::GroupNode;

const parquet::schema::Node* MemberWithId(const GroupNode& group, iceberg::FieldId id) {
  for (int i = 0; i < group.field_count(); ++i) {
    if (group.field(i)->field_id() == id) return group.field(i).get();
  }
  return nullptr;
}

void AppendDefault(const iceberg::Field& field, protocol::Column& out) {
  if (iceberg::IsNull(field.initial_default)) return out.AppendNull();
  if (field.type.kind == Kind::kDecimal) return out.Append(std::get<Int128>(field.initial_default));
  out.AppendBytes(iceberg::EncodeLiteral(field.type, field.initial_default));
}

}  // namespace

std::optional<ColumnReader> ColumnReader::For(PagedFile& file, const iceberg::Field& column) {
  ColumnReader reader(file);
  if (!reader.Match(*file.schema().group_node(), column, reader.root_)) return std::nullopt;
  return reader;
}

bool ColumnReader::Match(const GroupNode& parent, const iceberg::Field& field, Node& node) {
  node.field = &field;
  node.first_cursor = node.end_cursor = cursors_.size();
  const parquet::schema::Node* stored = MemberWithId(parent, field.id);
  // Another's file may name its columns instead, or leave their values to its partition.
  if (stored == nullptr) return file_->is_ours() || field.id == iceberg::kRowLineageId;
  if (stored->is_repeated() || stored->is_group() != field.type.IsNested()) return false;
  if (stored->is_optional()) ++node.definition;
  if (field.type.kind == Kind::kList) {
    if (!MatchList(static_cast<const GroupNode&>(*stored), node)) return false;
  } else if (field.type.kind == Kind::kStruct) {
    for (const iceberg::Field& member : field.type.fields) {
      node.members.push_back({.definition = node.definition, .repetition = node.repetition});
      if (!Match(static_cast<const GroupNode&>(*stored), member, node.members.back())) return false;
    }
  } else {
    const int index = file_->schema().ColumnIndex(*stored);
    if (index < 0 || !HasStandardForm(*file_->schema().Column(index), field.type)) return false;
    cursors_.push_back({{index, &field.type}});
  }
  node.end_cursor = cursors_.size();
  return node.end_cursor > node.first_cursor;
}

// Only the standard form of three levels.
bool ColumnReader::MatchList(const GroupNode& list, Node& node) {
  if (list.field_count() != 1 || !list.field(0)->is_repeated() || !list.field(0)->is_group()) return false;
  ++node.repetition;
  node.members.push_back({.definition = static_cast<int16_t>(node.definition + 1), .repetition = node.repetition});
  return Match(static_cast<const GroupNode&>(*list.field(0)), node.field->type.fields[0], node.members[0]);
}

void ColumnReader::Seek(Cursor& cursor, uint64_t position) {
  if (!cursor.rows.Contains(position)) {
    const auto chunk = file_->Pages(cursor.leaf, file_->GroupAt(position));
    const size_t page = chunk->PageAt(position);
    cursor.page = file_->Page(cursor.leaf, *chunk, page);
    cursor.rows = chunk->pages[page].rows;
  }
  const size_t row = position - cursor.rows.first;
  cursor.entry = cursor.page->row_starts.empty() ? row : cursor.page->row_starts[row];
}

ColumnReader::Cursor& ColumnReader::Checked(size_t cursor) {
  if (cursors_[cursor].entry < cursors_[cursor].page->values.size()) return cursors_[cursor];
  throw DamagedFile(file_->data_file().path, "the levels of a nested column disagree");
}

void ColumnReader::Assemble(const Node& node, protocol::Column& out) {
  if (node.first_cursor == node.end_cursor) return AppendDefault(*node.field, out);
  Cursor& first = Checked(node.first_cursor);
  const LeafPage& page = *first.page;
  if (node.members.empty()) return out.AppendRows(page.values, first.entry++, 1);
  const bool is_list = node.field->type.kind == Kind::kList;
  const int16_t definition = page.definitions[first.entry];
  if (definition < node.definition + (is_list ? 1 : 0)) {  // NULL, or an empty list: one entry in each leaf.
    for (size_t cursor = node.first_cursor; cursor < node.end_cursor; ++cursor) ++cursors_[cursor].entry;
    return definition < node.definition ? out.AppendNull() : out.EndValue();
  }
  do {
    for (size_t i = 0; i < node.members.size(); ++i) Assemble(node.members[i], out.children[i]);
  } while (is_list && first.entry < page.repetitions.size() && page.repetitions[first.entry] == node.repetition);
  out.EndValue();
}

void ColumnReader::Read(uint64_t position, protocol::Column& out) {
  for (Cursor& cursor : cursors_) Seek(cursor, position);
  Assemble(root_, out);
}

}  // namespace firn::engine
