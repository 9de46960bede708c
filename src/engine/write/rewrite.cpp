#include "engine/write/rewrite.h"

#include <algorithm>
#include <format>

#include "common/text.h"
#include "engine/duck/query.h"
#include "engine/scan/file_selection.h"
#include "engine/write/table_writer.h"
#include "iceberg/puffin.h"

namespace firn::engine {
namespace {

constexpr size_t kDeleteBatchRows = 8192;

std::string OrderBy(const iceberg::SortOrder& order, const iceberg::Schema& schema) {
  std::vector<std::string> keys;
  for (const iceberg::SortField& key : order.fields) {
    const auto column = std::ranges::find(schema, key.source_id, &iceberg::Field::id) - schema.begin();
    keys.push_back(
        std::format("c{} {} NULLS {}", column, key.descending ? "DESC" : "ASC", key.nulls_first ? "FIRST" : "LAST"));
  }
  return keys.empty() ? "" : " ORDER BY " + Join(keys, ", ");
}

iceberg::DataFile WritePositionDeletes(Job& job, const iceberg::TableMetadata& table, const ScanFile& file) {
  const iceberg::Schema schema = iceberg::PositionDeleteSchema();
  TableWriter writer(job, table, schema, {.single_file = true});
  protocol::Batch batch = protocol::Batch::For(schema);
  file.deleted->ForEach([&](uint64_t position) {
    batch.columns[0].AppendBytes(file.file->path);
    batch.columns[1].Append(position);
    ++batch.rows;
    if (batch.rows < kDeleteBatchRows) return;
    writer.Add(batch);
    batch.Truncate(0);
  });
  writer.Add(batch);
  return writer.Finish().at(0);
}

std::shared_ptr<RowMoves> NumberForMoves(std::vector<ScanFile>& files) {
  std::vector<const iceberg::DataFile*> sources;
  uint64_t next = 0;
  for (ScanFile& file : files) {
    sources.push_back(file.file.get());
    file.first_row = std::exchange(next, next + file.file->record_count);
  }
  return std::make_shared<RowMoves>(sources);
}

}  // namespace

std::vector<iceberg::DataFile> RewriteFiles(Job& job, const iceberg::TableMetadata& table,
                                            const iceberg::Schema& schema, const iceberg::PartitionSpec& spec,
                                            std::vector<ScanFile> files, SharedMoves* moves) {
  const std::shared_ptr<RowMoves> recorded = moves != nullptr ? NumberForMoves(files) : nullptr;
  int64_t missing_rows = 0;
  for (const ScanFile& file : files) missing_rows += file.LiveRows();
  ScanSource source{WithNumberedNames(WithOriginalDefaults(schema, files)), std::move(files)};
  std::vector<std::string> columns;
  for (const iceberg::Field& column : source.columns) columns.push_back(column.name);
  iceberg::Schema written = schema;
  if (table.format_version >= 3) {
    columns.insert(columns.end(), {protocol::kRowLineageSql, kLastUpdatedSequenceSql});
    written.insert(written.end(), {iceberg::RowLineageField(), iceberg::LastUpdatedSequenceField()});
  }
  if (recorded) columns.emplace_back(protocol::kRowNumberSql);  // The writer passes over it.
  const std::string sql = std::format("SELECT {} FROM {}('0'){}", Join(columns, ", "), protocol::kScanFunction,
                                      OrderBy(table.sort_order, schema));
  TableWriter writer(job, table, std::move(written), {.spec = spec, .order = recorded ? recorded->order() : nullptr});
  const auto add = [&](const protocol::Batch& batch) {
    for (size_t row = 0; recorded && row < batch.rows; ++row) recorded->Record(batch.columns.back().At<uint64_t>(row));
    writer.Add(batch);
  };
  RunQuery(job, {sql, {std::move(source)}}, add, [&] {
    writer.StartOver();
    if (recorded) recorded->StartOver();
  });
  std::vector<iceberg::DataFile> result = writer.Finish();
  if (recorded) {
    recorded->Finish(result);
    *moves = recorded;
  }
  for (iceberg::DataFile& file : result) {
    file.sort_order_id = table.sort_order.id;
    missing_rows -= file.record_count;
  }
  if (missing_rows != 0) throw DamagedFile(table.path, "its data files do not have the number of rows that it states");
  return result;
}

protocol::SortRowsRequest::Reply SortRows(Job& job, const protocol::SortRowsRequest& request, SharedMoves& moves) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  std::vector<ScanFile> staged;
  staged.reserve(request.staged.size());
  for (const iceberg::DataFile& file : request.staged)
    staged.push_back({.file = std::make_shared<const iceberg::DataFile>(file), .staged = true});
  auto files = RewriteFiles(job, *table, request.schema, table->DefaultSpec(), std::move(staged), &moves);
  if (request.streams_positions) return {std::move(files), {}};
  std::vector<protocol::Place> places = protocol::PlacesIn(request.staged);
  std::ranges::transform(moves->Follow(places), places.begin(), [](const auto& moved) { return moved.value(); });
  return {std::move(files), std::move(places)};
}

iceberg::DataFile WriteDeletes(Job& job, const iceberg::TableMetadata& table, const ScanFile& file) {
  iceberg::DataFile deletes = table.format_version < 3 ? WritePositionDeletes(job, table, file) : iceberg::DataFile{};
  deletes.content = iceberg::Content::kPositionDeletes;
  deletes.spec_id = file.file->spec_id;
  deletes.partition = file.file->partition;
  deletes.referenced_data_file = file.file->path;
  if (table.format_version >= 3) {
    deletes.path = job.Namer(table.folder).DataPath(".puffin");
    job.RecordNewFile(deletes.path);
    job.engine.io.Write({{deletes.path, iceberg::WriteDeletionVector(*file.deleted, deletes)}});
  }
  return deletes;
}

}  // namespace firn::engine
