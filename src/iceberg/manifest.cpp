#include "iceberg/manifest.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "common/error.h"
#include "common/json.h"
#include "common/numbers.h"
#include "iceberg/avro.h"
#include "iceberg/limits.h"
#include "iceberg/manifest_schemas.h"
#include "iceberg/uuid_order.h"
#include "iceberg/values/schema_json.h"

// The numbers in this file are the field ids of manifest_schemas.cpp.

namespace firn::iceberg {
namespace {

template <class T>
using Metric = std::optional<T> ColumnMetrics::*;

template <class T>
void ReadMetric(const avro::Value& pairs, Metric<T> metric, DataFile& file) {
  for (const avro::Value& pair : pairs.items) {
    file.metrics[static_cast<FieldId>(pair.items.at(0).As<int64_t>())].*metric = pair.items.at(1).As<T>();
  }
}

DataFile ReadDataFile(const avro::Value& record) {
  const int64_t content = record[134].IfPresent<int64_t>().value_or(0);
  if (content < 0 || content > 2) throw std::runtime_error("an entry has an unknown kind of content");
  DataFile file{static_cast<Content>(content), record[100].As<std::string>(), record[101].As<std::string>()};
  std::ranges::transform(file.format, file.format.begin(), [](unsigned char c) { return std::toupper(c); });
  if (!IsNull(record[131].primitive)) file.format = "encrypted " + file.format;
  for (const avro::Value& value : record[102].items) file.partition.push_back(value.primitive);
  file.record_count = record[103].As<int64_t>();
  file.bytes = record[104].As<int64_t>();
  if (file.format == kParquetFormat) CheckLimit(file.record_count, kMaxFileRows, "rows in one file");
  ReadMetric(record[108], &ColumnMetrics::bytes, file);
  ReadMetric(record[109], &ColumnMetrics::values, file);
  ReadMetric(record[110], &ColumnMetrics::nulls, file);
  ReadMetric(record[137], &ColumnMetrics::nans, file);
  ReadMetric(record[125], &ColumnMetrics::lower, file);
  ReadMetric(record[128], &ColumnMetrics::upper, file);
  for (const avro::Value& offset : record[132].items) file.split_offsets.push_back(offset.As<int64_t>());
  for (const avro::Value& id : record[135].items) file.equality_ids.push_back(static_cast<FieldId>(id.As<int64_t>()));
  file.sort_order_id = record[140].IfPresent<int64_t>();
  file.first_row_id = record[142].IfPresent<int64_t>();
  file.referenced_data_file = record[143].IfPresent<std::string>();
  file.content_offset = record[144].IfPresent<int64_t>();
  file.content_bytes = record[145].IfPresent<int64_t>();
  return file;
}

template <class T>
void PutMetric(avro::Writer& out, const DataFile& file, Metric<T> metric) {
  std::vector<std::pair<FieldId, T>> pairs;
  for (const auto& [id, metrics] : file.metrics) {
    if (const auto& value = metrics.*metric) pairs.emplace_back(id, *value);
  }
  out.PutPresence(true);
  out.PutArray(pairs, [&](const auto& pair) {
    out.PutLong(pair.first);
    if constexpr (std::is_same_v<T, int64_t>) {
      out.PutLong(pair.second);
    } else {
      out.PutBytes(pair.second);
    }
  });
}

void PutNumbers(avro::Writer& out, const auto& numbers) {
  if (out.PutPresence(!numbers.empty())) out.PutArray(numbers, [&](int64_t number) { out.PutLong(number); });
}

void PutPartitionValue(avro::Writer& out, const Type& type, const Literal& value) {
  if (!out.PutPresence(!IsNull(value))) return;
  if (const auto* number = std::get_if<int64_t>(&value)) {
    out.PutLong(*number);
  } else if (type.kind == Kind::kDecimal) {
    out.PutRaw(BigEndian(std::get<Int128>(value), DecimalWidth(type.precision)));
  } else if (type.kind == Kind::kString || type.kind == Kind::kBinary) {
    out.PutBytes(std::get<std::string>(value));
  } else {
    out.PutRaw(EncodeLiteral(type, value));
  }
}

void PutDataFile(avro::Writer& out, const DataFile& file, const std::vector<Type>& partition_types, int version) {
  out.PutLong(static_cast<int64_t>(file.content));
  out.PutBytes(file.path);
  out.PutBytes(file.format);
  for (size_t i = 0; i < partition_types.size(); ++i) PutPartitionValue(out, partition_types[i], file.partition.at(i));
  out.PutLong(file.record_count);
  out.PutLong(file.bytes);
  PutMetric(out, file, &ColumnMetrics::bytes);
  PutMetric(out, file, &ColumnMetrics::values);
  PutMetric(out, file, &ColumnMetrics::nulls);
  PutMetric(out, file, &ColumnMetrics::nans);
  PutMetric(out, file, &ColumnMetrics::lower);
  PutMetric(out, file, &ColumnMetrics::upper);
  out.PutPresence(false);  // key_metadata
  PutNumbers(out, file.split_offsets);
  PutNumbers(out, file.equality_ids);
  out.PutOptional(file.sort_order_id);
  out.PutOptional(file.referenced_data_file);
  if (version >= 3) {
    out.PutOptional(file.first_row_id);
    out.PutOptional(file.content_offset);
    out.PutOptional(file.content_bytes);
  }
}

// Iceberg's order, in which -0 comes before 0.
bool SortsBefore(const Literal& a, const Literal& b) {
  const auto* number = std::get_if<double>(&a);
  if (number != nullptr && a == b) return std::signbit(*number) && !std::signbit(std::get<double>(b));
  return a < b;
}

PartitionSummary Summarize(const std::vector<ManifestEntry>& entries, size_t position, const Type& type) {
  PartitionSummary summary{.contains_nan = false};
  const Literal* lower = nullptr;
  const Literal* upper = nullptr;
  for (const ManifestEntry& entry : entries) {
    const Literal& value = entry.file->partition.at(position);
    if (IsNull(value)) {
      summary.contains_null = true;
    } else if (type.IsFloating() && std::isnan(std::get<double>(value))) {
      summary.contains_nan = true;
    } else {
      if (lower == nullptr || SortsBefore(value, *lower)) lower = &value;
      if (upper == nullptr || SortsBefore(*upper, value)) upper = &value;
    }
  }
  if (lower != nullptr) summary.lower = EncodeLiteral(type, *lower);
  if (upper != nullptr) summary.upper = EncodeLiteral(type, *upper);
  return summary;
}

// Whether a UUID partition field has other bounds in Java's order than in byte order. See uuid_order.h.
bool HasOrderDependentUuidBounds(const std::vector<ManifestEntry>& entries, const std::vector<Type>& types) {
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].kind != Kind::kUuid) continue;
    UuidExtremes extremes;
    for (const ManifestEntry& entry : entries) {
      if (const auto* uuid = std::get_if<std::string>(&entry.file->partition.at(i))) extremes.Add(*uuid);
    }
    if (!extremes.AreSameInBothOrders()) return true;
  }
  return false;
}

void PutSummaries(avro::Writer& out, const ManifestFile& manifest, const PartitionSpec* spec) {
  // Iceberg's Java library expects a summary for each field of the spec unless the list is NULL. So missing summaries
  // are written as NULL, not as an empty list.
  if (!out.PutPresence(!manifest.partitions.empty() || spec == nullptr || spec->fields.empty())) return;
  out.PutArray(manifest.partitions, [&](const PartitionSummary& summary) {
    out.PutRaw(LittleEndian(summary.contains_null));
    out.PutPresence(summary.contains_nan.has_value());
    if (summary.contains_nan) out.PutRaw(LittleEndian(*summary.contains_nan));
    out.PutOptional(summary.lower);
    out.PutOptional(summary.upper);
  });
}

EntryCounts& CountsFor(ManifestFile& manifest, EntryStatus status) {
  if (status == EntryStatus::kAdded) return manifest.added;
  if (status == EntryStatus::kDeleted) return manifest.deleted;
  return manifest.existing;
}

ManifestFile Describe(const PartitionSpec& spec, const std::vector<Type>& types, const Snapshot& snapshot,
                      const std::vector<ManifestEntry>& entries) {
  ManifestFile manifest{.spec_id = spec.id,
                        .holds_deletes = entries.at(0).file->content != Content::kData,
                        .sequence = snapshot.sequence,
                        .min_sequence = snapshot.sequence,
                        .snapshot_id = snapshot.id};
  for (const auto& [status, file] : entries) {
    EntryCounts& counts = CountsFor(manifest, status);
    counts.files += 1;
    counts.rows += file->record_count;
    if (status != EntryStatus::kDeleted) {
      manifest.min_sequence = std::min(manifest.min_sequence, file->sequence.value_or(snapshot.sequence));
    }
  }
  // Readers take a summary without bounds to mean that every value is NULL, so all summaries are left out together.
  if (HasOrderDependentUuidBounds(entries, types)) return manifest;
  for (size_t i = 0; i < types.size(); ++i) manifest.partitions.push_back(Summarize(entries, i, types[i]));
  return manifest;
}

}  // namespace

size_t MemoryOf(const DataFile& file) {
  return sizeof file + file.path.size() + file.metrics.size() * 220 + file.partition.size() * sizeof(Literal);
}

std::vector<DataFile> ReadManifest(const ManifestFile& manifest, std::string_view bytes) {
  std::vector<DataFile> files;
  std::optional<int64_t> next_row_id = manifest.first_row_id;
  size_t memory = 0;
  avro::Reader reader(bytes);
  while (const auto record = reader.Next()) {
    const avro::Value& entry = *record;
    if (entry[0].As<int64_t>() == static_cast<int64_t>(EntryStatus::kDeleted)) continue;
    DataFile& file = files.emplace_back(ReadDataFile(entry[2]));
    memory += MemoryOf(file);
    CheckLimit(memory, kMaxParsedBytes, "bytes once it is parsed");
    file.spec_id = manifest.spec_id;
    file.snapshot_id = entry[1].IfPresent<int64_t>().value_or(manifest.snapshot_id);
    file.sequence = entry[3].IfPresent<int64_t>().value_or(manifest.sequence);
    file.file_sequence = entry[4].IfPresent<int64_t>().value_or(manifest.sequence);
    if (next_row_id && !file.first_row_id) {
      file.first_row_id = next_row_id;
      if (__builtin_add_overflow(*next_row_id, file.record_count, &*next_row_id))
        throw std::runtime_error("its row ids overflow");
    }
  }
  // A file that is cut off at the end of a block is still valid Avro, so only the count shows the loss.
  if (manifest.has_counts && std::ssize(files) != manifest.added.files + manifest.existing.files) {
    throw std::runtime_error("it does not have the number of entries that its manifest list states");
  }
  return files;
}

ManifestFile DescribeManifest(std::string_view bytes) {
  avro::Header header = avro::Reader(bytes).header();
  // The "0" makes a missing id 0.
  const int64_t spec_id = ParseWholeNumber("0" + header["partition-spec-id"]).value_or(-1);
  if (spec_id < 0 || spec_id > INT32_MAX) throw std::runtime_error("its header has an invalid partition-spec-id");
  return {.spec_id = static_cast<int32_t>(spec_id), .has_counts = false};
}

EncodedManifest WriteManifest(const TableMetadata& table, const PartitionSpec& spec, const Snapshot& snapshot,
                              const std::vector<ManifestEntry>& entries) {
  const std::vector<Type> types = table.PartitionTypes(spec);
  avro::Writer out;
  for (const auto& [status, file] : entries) {
    out.PutLong(static_cast<int64_t>(status));
    out.PutOptional(status == EntryStatus::kExisting ? file->snapshot_id : snapshot.id);
    out.PutOptional(file->sequence);
    out.PutOptional(file->file_sequence);
    PutDataFile(out, *file, types, table.format_version);
    out.EndRecord();
  }
  EncodedManifest manifest{Describe(spec, types, snapshot, entries)};
  nlohmann::json schema = SchemaToJson(table.schema);
  schema["schema-id"] = table.schema_id;
  manifest.bytes = out.Finish(ManifestEntrySchema(table.format_version, spec, types),
                              {{"schema", schema.dump()},
                               {"schema-id", std::to_string(table.schema_id)},
                               {"partition-spec", PartitionFieldsToJson(spec).dump()},
                               {"partition-spec-id", std::to_string(spec.id)},
                               {"format-version", std::to_string(table.format_version)},
                               {"content", manifest.description.holds_deletes ? "deletes" : "data"}});
  manifest.description.bytes = std::ssize(manifest.bytes);
  return manifest;
}

std::vector<ManifestFile> ReadManifestList(std::string_view bytes) {
  std::vector<ManifestFile> manifests;
  size_t memory = 0;
  avro::Reader reader(bytes);
  while (const auto next = reader.Next()) {
    const avro::Value& record = *next;
    const auto number = [&](FieldId id) { return record[id].IfPresent<int64_t>().value_or(0); };
    ManifestFile manifest{.path = record[500].As<std::string>(),
                          .bytes = number(501),
                          .spec_id = static_cast<int32_t>(number(502)),
                          .holds_deletes = number(517) != 0,
                          .sequence = number(515),
                          .min_sequence = number(516),
                          .snapshot_id = number(503),
                          .added = {number(504), number(512)},
                          .existing = {number(505), number(513)},
                          .deleted = {number(506), number(514)},
                          .first_row_id = record[520].IfPresent<int64_t>(),
                          .has_counts = !IsNull(record[504].primitive) && !IsNull(record[505].primitive)};
    if (!IsNull(record[519].primitive))
      throw Error(sqlstate::kFeatureNotSupported, "encrypted Iceberg tables are not supported");
    for (const avro::Value& summary : record[507].items) {
      manifest.partitions.push_back({summary[509].As<bool>(), summary[518].IfPresent<bool>(),
                                     summary[510].IfPresent<std::string>(), summary[511].IfPresent<std::string>()});
    }
    memory += sizeof manifest + manifest.partitions.size() * sizeof(PartitionSummary);
    CheckLimit(memory, kMaxParsedBytes, "bytes once it is parsed");
    for (const EntryCounts& counts : {manifest.added, manifest.existing, manifest.deleted})
      CheckLimit(counts.files, INT32_MAX, "files in one manifest");
    manifests.push_back(std::move(manifest));
  }
  return manifests;
}

std::string WriteManifestList(const TableMetadata& table, const Snapshot& snapshot,
                              const std::vector<ManifestFile>& manifests) {
  avro::Writer out;
  for (const ManifestFile& m : manifests) {
    out.PutBytes(m.path);
    for (const int64_t number :
         {m.bytes, int64_t{m.spec_id}, int64_t{m.holds_deletes}, m.sequence, m.min_sequence, m.snapshot_id,
          m.added.files, m.existing.files, m.deleted.files, m.added.rows, m.existing.rows, m.deleted.rows}) {
      out.PutLong(number);
    }
    PutSummaries(out, m, table.FindSpec(m.spec_id));
    out.PutPresence(false);  // key_metadata
    if (table.format_version >= 3) out.PutOptional(m.first_row_id);
    out.EndRecord();
  }
  avro::Header header = {{"snapshot-id", std::to_string(snapshot.id)},
                         {"parent-snapshot-id", table.current ? std::to_string(table.current->id) : "null"},
                         {"sequence-number", std::to_string(snapshot.sequence)},
                         {"format-version", std::to_string(table.format_version)}};
  if (table.format_version >= 3) header["first-row-id"] = table.document.table_fields().at("next-row-id").dump();
  return out.Finish(ManifestFileSchema(table.format_version), std::move(header));
}

}  // namespace firn::iceberg
