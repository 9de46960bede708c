#include "engine/maintenance/reports.h"

#include <cmath>
#include <format>

#include "common/json.h"
#include "common/url.h"
#include "engine/external/external_table.h"
#include "engine/maintenance/table_check.h"
#include "engine/scan/deleted_rows.h"
#include "iceberg/history.h"
#include "iceberg/values/schema_json.h"
#include "iceberg/values/table_design.h"

namespace firn::engine {
namespace {

using iceberg::DataFile;
using iceberg::TableMetadata;
using nlohmann::json;
using Rows = protocol::ReportRequest::Reply;
using Value = protocol::ReportRequest::Value;

template <class T>
Value OrNull(const std::optional<T>& value) {
  return value ? Value(*value) : Value();
}

// jsonb accepts neither \u0000 nor invalid UTF-8, which a truncated bound may be. Both become U+FFFD.
std::string JsonbText(const json& value) {
  std::string text = value.dump(-1, ' ', false, json::error_handler_t::replace);
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    if (text.compare(at, 6, "\\u0000") == 0) text.replace(at, 6, "\\ufffd");
  }
  return text;
}

json ToJson(const iceberg::Type& type, const iceberg::Literal& value) {
  if (iceberg::IsNull(value)) return nullptr;
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr || std::isfinite(*number)) return iceberg::LiteralToJson(type, value);
  if (std::isnan(*number)) return "NaN";
  return *number > 0 ? "Infinity" : "-Infinity";
}

json PartitionValue(const iceberg::Transform& transform, const iceberg::Type& type, const iceberg::Literal& value) {
  using enum iceberg::Transform::Name;
  if (!transform.IsTemporal() || transform.name == kDay || iceberg::IsNull(value)) return ToJson(type, value);
  const int64_t count = std::get<int64_t>(value);
  if (transform.name == kYear) return 1970 + count;
  if (transform.name == kMonth)
    return std::format("{:04}-{:02}", 1970 + FloorDiv<int64_t>(count, 12), FloorMod<int64_t>(count, 12) + 1);
  return ToJson({iceberg::Kind::kTimestamp}, count * kMicrosPerHour);
}

std::string PartitionOf(const TableMetadata& table, const DataFile& file) {
  const iceberg::PartitionSpec& spec = table.Spec(file.spec_id);
  const std::vector<iceberg::Type> types = table.PartitionTypes(spec);
  json values = json::object();
  for (size_t i = 0; i < types.size(); ++i)
    values[spec.fields[i].name] = PartitionValue(spec.fields[i].transform, types[i], file.partition.at(i));
  return JsonbText(values);
}

std::string BoundsOf(const TableMetadata& table, const DataFile& file,
                     std::optional<std::string> iceberg::ColumnMetrics::* side) {
  json bounds = json::object();
  for (const iceberg::Field& column : table.schema) {
    const auto metrics = file.metrics.find(column.id);
    if (metrics == file.metrics.end() || !(metrics->second.*side) || column.type.IsNested()) continue;
    bounds[column.name] = ToJson(column.type, iceberg::DecodeLiteral(column.type, *(metrics->second.*side)));
  }
  return JsonbText(bounds);
}

const char* FileKindName(const DataFile& file) {
  if (file.content == iceberg::Content::kData) return "data";
  if (file.content == iceberg::Content::kEqualityDeletes) return "equality deletes";
  return file.IsDeletionVector() ? "deletion vector" : "position deletes";
}

// As Iceberg's Java library names it.
const char* FileContentName(iceberg::Content content) {
  switch (content) {
    case iceberg::Content::kData:
      return "DATA";
    case iceberg::Content::kPositionDeletes:
      return "POSITION_DELETES";
    case iceberg::Content::kEqualityDeletes:
      return "EQUALITY_DELETES";
  }
  throw InternalError("unknown content of a file");
}

struct FileCounts {
  void Add(const DataFile& file, int64_t live_rows) {
    rows += live_rows;
    bytes += file.content_bytes.value_or(file.bytes);
    if (file.content == iceberg::Content::kData) {
      ++data_files;
    } else if (file.content == iceberg::Content::kEqualityDeletes) {
      ++equality_delete_files;
    } else if (file.IsDeletionVector()) {
      ++deletion_vectors;
    } else {
      ++position_delete_files;
    }
  }

  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t data_files = 0;
  int64_t position_delete_files = 0;
  int64_t deletion_vectors = 0;
  int64_t equality_delete_files = 0;
};

void ForEachFile(Job& job, const TableMetadata& table, const auto& visit) {
  const auto manifests = job.engine.metadata.Manifests(table);
  for (const iceberg::ManifestFile& manifest : *manifests) {
    job.CheckCancelled();
    for (const iceberg::SharedFile& file : job.engine.metadata.Files(manifest)) visit(manifest, *file);
  }
}

std::map<std::string, int64_t> LiveRowsByFile(Job& job, const protocol::ReportRequest& request) {
  std::map<std::string, int64_t> rows;
  for (const ScanFile& file : FilesWithDeletes(job, request.address, request.refuses_outside_files))
    rows[file.file->path] = file.LiveRows();
  return rows;
}

Rows Counts(Job& job, const TableMetadata& table, const protocol::ReportRequest& request, bool by_partition) {
  auto live_rows = LiveRowsByFile(job, request);
  std::map<std::pair<int64_t, std::string>, FileCounts> groups;  // By spec id and partition values.
  if (!by_partition) groups[{}] = {};
  ForEachFile(job, table, [&](const auto& /*manifest*/, const DataFile& file) {
    auto& counts = by_partition ? groups[{file.spec_id, PartitionOf(table, file)}] : groups.begin()->second;
    counts.Add(file, live_rows[file.path]);
  });
  Rows rows;
  for (const auto& [key, counts] : groups) {
    rows.push_back({counts.rows, counts.bytes, counts.data_files, counts.position_delete_files, counts.deletion_vectors,
                    counts.equality_delete_files});
    std::vector<Value>& row = rows.back();
    if (by_partition) row.insert(row.begin(), {key.second, key.first});
    if (!by_partition) row.emplace_back(std::ssize(table.Snapshots()));
  }
  return rows;
}

Rows FileRows(Job& job, const TableMetadata& table, const protocol::ReportRequest& request) {
  auto live_rows = LiveRowsByFile(job, request);
  Rows rows;
  ForEachFile(job, table, [&](const auto& /*manifest*/, const DataFile& file) {
    const bool is_data = file.content == iceberg::Content::kData;
    rows.push_back({file.path, FileKindName(file), PartitionOf(table, file), int64_t{file.spec_id}, file.record_count,
                    is_data ? Value(file.record_count - live_rows[file.path]) : Value(),
                    file.content_bytes.value_or(file.bytes), OrNull(file.sequence),
                    BoundsOf(table, file, &iceberg::ColumnMetrics::lower),
                    BoundsOf(table, file, &iceberg::ColumnMetrics::upper)});
  });
  return rows;
}

// Snapshots and Refs return more columns than their SQL functions show. src/postgres/table/refs.cpp uses the rest.
Rows Snapshots(const TableMetadata& table) {
  Rows rows;
  for (const iceberg::Snapshot& snapshot : table.Snapshots()) {
    const json& entry = table.document->at("snapshots").at(rows.size());
    rows.push_back({snapshot.id, OrNull(snapshot.parent_id), snapshot.sequence,
                    iceberg::TimeText(snapshot.timestamp_ms), snapshot.operation,
                    table.current && table.current->id == snapshot.id,
                    JsonbText(entry.value("summary", json::object())), iceberg::MayHaveRows(snapshot)});
  }
  return rows;
}

Rows Refs(const TableMetadata& table) {
  Rows rows;
  for (const auto& [name, ref] : table.Refs()) {
    rows.push_back({name, ref.is_branch ? "branch" : "tag", ref.snapshot_id,
                    iceberg::MayHaveRows(table.FindSnapshot(ref.snapshot_id).value_or(iceberg::Snapshot{})),
                    table.Property(iceberg::BranchIdProperty(name), "")});
  }
  return rows;
}

Rows LakeFiles(Job& job, const TableMetadata& table) {
  Rows rows;
  ForEachFile(job, table, [&](const iceberg::ManifestFile& manifest, const DataFile& file) {
    rows.push_back({manifest.path, FileContentName(file.content), file.path, file.format, int64_t{file.spec_id},
                    file.record_count, file.bytes});
  });
  return rows;
}

}  // namespace

Rows Report(Job& job, const protocol::ReportRequest& request) {
  using enum protocol::ReportRequest::Kind;
  if (request.kind == kProblems) return FindProblems(job, request);
  if (request.kind == kLakeFiles || request.kind == kLakeMetadata) {
    const auto table = request.refuses_outside_files
                           ? job.engine.metadata.Table(CanonicalUrl(request.address))
                           : OpenExternalTable(job.engine, protocol::TablePath{request.address});
    return request.kind == kLakeFiles ? LakeFiles(job, *table) : Rows{{JsonbText(*table->document)}};
  }
  const auto table = job.engine.metadata.Table(request.address);
  if (request.kind == kSnapshots) return Snapshots(*table);
  if (request.kind == kRefs) return Refs(*table);
  return request.kind == kFiles ? FileRows(job, *table, request)
                                : Counts(job, *table, request, request.kind == kPartitions);
}

}  // namespace firn::engine
