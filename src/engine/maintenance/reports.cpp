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

// jsonb has no zero byte, and a bound may be cut inside a character.
std::string JsonbText(const json& value) {
  std::string text = value.dump(-1, ' ', false, json::error_handler_t::replace);
  for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; at += 2) {
    if (text.compare(at, 6, "\\u0000") == 0) text.replace(at, 6, "\\ufffd");
  }
  return text;
}

json ToJson(const iceberg::Type& type, const iceberg::Literal& value) {
  if (iceberg::IsNull(value)) return nullptr;
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr || std::isfinite(*number)) return iceberg::LiteralToJson(type, value);
  return std::isnan(*number) ? "NaN" : *number > 0 ? "Infinity" : "-Infinity";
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

// As the positions of their counts.
size_t KindOf(const DataFile& file) {
  return file.content == iceberg::Content::kData              ? 0
         : file.content == iceberg::Content::kEqualityDeletes ? 3
         : file.IsDeletionVector()                            ? 2
                                                              : 1;
}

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
  std::map<std::pair<int64_t, std::string>, std::array<int64_t, 6>> groups;  // Rows, bytes, and files by kind.
  if (!by_partition) groups[{}] = {};
  ForEachFile(job, table, [&](const auto& /*manifest*/, const DataFile& file) {
    auto& counts = by_partition ? groups[{file.spec_id, PartitionOf(table, file)}] : groups.begin()->second;
    counts[0] += live_rows[file.path];
    counts[1] += file.content_bytes.value_or(file.bytes);
    counts.at(2 + KindOf(file)) += 1;
  });
  Rows rows;
  for (const auto& [key, counts] : groups) {
    std::vector<Value>& row = rows.emplace_back(counts.begin(), counts.end());
    if (by_partition) row.insert(row.begin(), {key.second, key.first});
    if (!by_partition) row.emplace_back(std::ssize(table.Snapshots()));
  }
  return rows;
}

Rows FileRows(Job& job, const TableMetadata& table, const protocol::ReportRequest& request) {
  static constexpr std::array<const char*, 4> kKinds = {"data", "position deletes", "deletion vector",
                                                        "equality deletes"};
  auto live_rows = LiveRowsByFile(job, request);
  Rows rows;
  ForEachFile(job, table, [&](const auto& /*manifest*/, const DataFile& file) {
    rows.push_back({file.path, kKinds.at(KindOf(file)), PartitionOf(table, file), int64_t{file.spec_id},
                    file.record_count, KindOf(file) == 0 ? Value(file.record_count - live_rows[file.path]) : Value(),
                    file.content_bytes.value_or(file.bytes), OrNull(file.sequence),
                    BoundsOf(table, file, &iceberg::ColumnMetrics::lower),
                    BoundsOf(table, file, &iceberg::ColumnMetrics::upper)});
  });
  return rows;
}

// This and the next have columns beyond those of their SQL functions, for postgres/table/refs.cpp.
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
  static constexpr std::array<const char*, 3> kContents = {"DATA", "POSITION_DELETES", "EQUALITY_DELETES"};
  Rows rows;
  ForEachFile(job, table, [&](const iceberg::ManifestFile& manifest, const DataFile& file) {
    rows.push_back({manifest.path, kContents.at(static_cast<size_t>(file.content)), file.path, file.format,
                    int64_t{file.spec_id}, file.record_count, file.bytes});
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
                           : OpenTable(job.engine, {.external = protocol::TablePath{request.address}});
    return request.kind == kLakeFiles ? LakeFiles(job, *table) : Rows{{JsonbText(*table->document)}};
  }
  const auto table = job.engine.metadata.Table(request.address);
  if (request.kind == kSnapshots) return Snapshots(*table);
  if (request.kind == kRefs) return Refs(*table);
  return request.kind == kFiles ? FileRows(job, *table, request)
                                : Counts(job, *table, request, request.kind == kPartitions);
}

}  // namespace firn::engine
