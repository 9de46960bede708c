#include "iceberg/table_metadata.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <ranges>

#include "common/error.h"
#include "common/json.h"
#include "common/numbers.h"
#include "common/text.h"
#include "common/url.h"
#include "iceberg/metadata_text.h"
#include "iceberg/values/schema_json.h"
#include "iceberg/values/table_design.h"
#include "iceberg/values/version_address.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

constexpr int64_t kLongestMetadataLog = 100;

// Version 1 may leave the fields' ids out. A transform of several columns has no one source, and is unknown.
PartitionSpec ParseSpec(int32_t id, const json& fields) {
  constexpr FieldId kFirstPartitionId = 1000;
  PartitionSpec spec{id};
  for (const json& field : fields) {
    spec.fields.push_back({field.value("source-id", -1),
                           field.value("field-id", kFirstPartitionId + static_cast<FieldId>(spec.fields.size())),
                           field.at("name"), Transform::Parse(field.at("transform").get<std::string>())});
    spec.has_unknown_transform |= spec.fields.back().transform.ToString() != field.at("transform").get<std::string>();
  }
  return spec;
}

// An earlier schema may have had a column of a type that we do not know. No scan asks for it any more.
Schema ParseSchema(const json& entry, bool is_current) try {
  return SchemaFromJson(entry);
} catch (const Error& error) {
  if (is_current || error.code != sqlstate::kFeatureNotSupported) throw;
  const json& fields = entry.at("fields");
  Schema known;
  for (size_t i = 0; fields.size() > 1 && i < fields.size(); ++i)
    std::ranges::move(ParseSchema({{"fields", json::array({fields[i]})}}, is_current), std::back_inserter(known));
  return known;
}

std::vector<MappedField> ParseNameMapping(const json& fields, int depth) {
  if (depth > kMaxNesting) throw std::runtime_error("its name mapping is nested too deeply");
  std::vector<MappedField> mapping;
  for (const json& field : fields) {
    const json id = field.value("field-id", json());
    mapping.push_back({id.is_null() ? std::nullopt : std::optional(id.get<FieldId>()), field.at("names"),
                       ParseNameMapping(field.value("fields", json()), depth + 1)});
  }
  return mapping;
}

SortOrder ParseSortOrder(const json& entry) {
  SortOrder order{entry.at("order-id")};
  for (const json& field : entry.at("fields")) {
    if (field.at("transform") != "identity") return {};  // We could not follow it, so we write unsorted files.
    order.fields.push_back(
        {field.at("source-id"), field.at("direction") == "desc", field.at("null-order") == "nulls-first"});
  }
  return order;
}

std::optional<int64_t> OptionalNumber(const json& entry, const char* name) {
  return entry.contains(name) && !entry[name].is_null() ? std::optional(entry[name].get<int64_t>()) : std::nullopt;
}

const json& MemberOrNull(const json& object, const char* name) {
  static const json absent;
  return object.contains(name) ? object[name] : absent;
}

Snapshot ParseSnapshot(const json& entry) {
  const json summary = entry.value("summary", json::object());
  const auto total = [&](const char* name) {
    if (const auto number = ParseWholeNumber(summary.value(name, "0"))) return *number;
    throw std::runtime_error(std::format("a snapshot's {} is not a whole number", name));
  };
  return {entry.at("snapshot-id"),
          entry.value("sequence-number", int64_t{0}),
          entry.contains("manifests") ? entry.value("manifest-list", "") : entry.at("manifest-list").get<std::string>(),
          {total("total-records"), total("total-files-size"), total("total-data-files"), total("total-delete-files"),
           total("total-position-deletes"), total("total-equality-deletes")},
          entry.value("manifests", std::vector<std::string>()),
          OptionalNumber(entry, "parent-snapshot-id"),
          entry.value("timestamp-ms", int64_t{0}),
          summary.value("operation", "")};
}

const json& EntryWith(const json& list, const char* key, const json& value) {
  for (const json& entry : list) {
    if (entry.at(key) == value) return entry;
  }
  throw std::runtime_error(std::format("it has no entry with {} {}", key, value.dump()));
}

// -1 if no file in the log has a number.
int64_t HighestLoggedNumber(const json& document) {
  int64_t highest = -1;
  for (const json& entry : MemberOrNull(document, "metadata-log"))
    highest = std::max(highest, VersionNumberOf(entry.value("metadata-file", "")).value_or(-1));
  return highest;
}

// Returns the successor's path.
std::string StampAsSuccessor(const TableMetadata* previous, json& document, const FileNamer& namer) {
  int64_t version = 0;
  if (previous != nullptr) {
    json& log = document["metadata-log"];
    if (!IsDraft(previous->path)) {
      log.push_back({{"timestamp-ms", previous->document.table_fields().at("last-updated-ms")},
                     {"metadata-file", previous->path}});
    }
    // Another engine may have started the numbers again, so the previous file's need not be the highest. If that was
    // too long ago for the log, the sequence number still counts the commits before it.
    version = std::max(std::min(HighestLoggedNumber(document), INT64_MAX - 1) + 1,
                       document.value("last-sequence-number", int64_t{0}));
    const std::string wanted = document.value("properties", json::object()).value(kMetadataLogLengthProperty, "");
    const int64_t length = std::clamp<int64_t>(ParseWholeNumber(wanted).value_or(INT64_MAX), 1, kLongestMetadataLog);
    if (std::ssize(log) > length) log.erase(log.begin(), log.end() - length);
  }
  document["last-updated-ms"] = NextTimestamp(document);
  return namer.VersionPath(version);
}

// Whether `truncated` is the specification's result for `value`, is a value of the type, and is Java's result too.
bool IsSoundTruncation(const Type& type, int32_t width, const Literal& value, const Literal& truncated) {
  if (type.kind == Kind::kDecimal) return std::get<Int128>(truncated) > -PowerOfTen(type.precision);
  if (type.kind != Kind::kInt && type.kind != Kind::kLong) return true;
  // Java adds the width to the remainder in 32 bits.
  const bool java_overflows = type.kind == Kind::kInt && std::get<int64_t>(value) % width + width > INT32_MAX;
  return truncated <= value && !java_overflows;
}

}  // namespace

TableMetadata TableMetadata::Parse(std::string path, json document) {
  return Parse(std::move(path), Document(std::move(document)));
}

TableMetadata TableMetadata::Parse(std::string path, Document document) {
  TableMetadata table{{std::move(path)}, std::move(document)};
  const json& root = table.document.table_fields();
  table.format_version = root.at("format-version");
  if (table.format_version < 1 || table.format_version > 3) {
    throw Error(sqlstate::kFeatureNotSupported, std::format("Iceberg format version {} of {} is not supported",
                                                            table.format_version, Quoted(table.path)));
  }
  table.uuid = root.value("table-uuid", "");
  table.folder = CanonicalFolder(root.at("location").get<std::string>());
  table.last_sequence = root.value("last-sequence-number", int64_t{0});
  // Version 1 may have one schema and one spec in place of the lists.
  table.schema_id = root.value("current-schema-id", 0);
  if (root.contains("schemas")) {
    for (const json& entry : root["schemas"]) {
      const int32_t id = entry.at("schema-id");
      table.schemas[id] = ParseSchema(entry, /*is_current=*/id == table.schema_id);
    }
  } else {
    table.schemas[table.schema_id] = SchemaFromJson(root.at("schema"));
  }
  table.schema = table.schemas.at(table.schema_id);
  table.default_spec_id = root.value("default-spec-id", 0);
  if (root.contains("partition-specs")) {
    for (const json& entry : root["partition-specs"])
      table.specs.push_back(ParseSpec(entry.at("spec-id"), entry.at("fields")));
  } else {
    table.specs.push_back(ParseSpec(table.default_spec_id, root.at("partition-spec")));
  }
  if (const int32_t order = root.value("default-sort-order-id", 0); order != 0) {
    table.sort_order = ParseSortOrder(EntryWith(root.at("sort-orders"), "order-id", order));
  }
  table.name_mapping = ParseNameMapping(ParseJson(table.Property(kNameMappingProperty, "[]")), 0);
  const json current = root.value("current-snapshot-id", json());
  if (!current.is_null() && current != -1) {
    table.current = table.FindSnapshot(current);
    if (!table.current) throw std::runtime_error("it has no entry with snapshot-id " + current.dump());
  }
  return table;
}

std::optional<Literal> PartitionField::PartitionOf(const Type& source, const Literal& value) const {
  Literal partition = transform.Apply(source, value);
  if (IsNull(partition)) return partition;
  if (transform.IsTemporal() && !std::in_range<int32_t>(std::get<int64_t>(partition))) return std::nullopt;
  if (transform.name == Transform::Name::kTruncate && !IsSoundTruncation(source, transform.parameter, value, partition))
    return std::nullopt;
  return partition;
}

bool PartitionSpec::IsUnpartitioned() const {
  return !has_unknown_transform && std::ranges::all_of(fields, [](const PartitionField& field) {
    return field.transform.name == Transform::Name::kVoid;
  });
}

const PartitionSpec* TableState::FindSpec(int32_t id) const {
  const auto found = std::ranges::find(specs, id, &PartitionSpec::id);
  return found == specs.end() ? nullptr : &*found;
}

const PartitionSpec& TableState::Spec(int32_t id) const {
  if (const PartitionSpec* spec = FindSpec(id)) return *spec;
  throw DamagedFile(path, std::format("it has no partition spec {}", id));
}

const Schema& TableState::SchemaWith(FieldId id) const {
  if (FindField(schema, id) != nullptr) return schema;
  for (const auto& [unused, older] : std::views::reverse(schemas)) {
    if (FindField(older, id) != nullptr) return older;
  }
  throw DamagedFile(path, std::format("none of its schemas has field {}", id));
}

std::vector<Type> TableState::PartitionTypes(const PartitionSpec& spec) const {
  std::vector<Type> types;
  types.reserve(spec.fields.size());
  for (const PartitionField& field : spec.fields) {
    types.push_back(field.transform.ResultType(FieldInAnySchema(field.source_id).type));
  }
  return types;
}

std::string TableMetadata::Property(const std::string& name, const std::string& otherwise) const {
  const json& fields = document.table_fields();
  return fields.contains("properties") ? fields["properties"].value(name, otherwise) : otherwise;
}

int64_t TableMetadata::NumberProperty(const std::string& name, int64_t otherwise) const {
  return ParseWholeNumber(Property(name, "")).value_or(otherwise);
}

int64_t TableMetadata::TargetFileBytes() const { return NumberProperty(kTargetFileSizeProperty, 512 << 20); }

void TableState::CheckInFolder(const std::string& file) const {
  if (IsInside(file, folder)) return;
  throw Error(sqlstate::kInsufficientPrivilege, "permission denied to name the location " + Quoted(file),
              "Metadata file " + Quoted(path) + " leads to it, but it is outside the table's folder.",
              "Only data and delete files may be, once a role with firn_read or pg_read_server_files has added one.");
}

std::vector<Snapshot> TableMetadata::Snapshots() const {
  std::vector<Snapshot> snapshots;
  for (const json& entry : MemberOrNull(*document, "snapshots")) snapshots.push_back(ParseSnapshot(entry));
  return snapshots;
}

std::optional<Snapshot> TableMetadata::FindSnapshot(int64_t id) const {
  const json entry = document.FindSnapshot(id);
  return entry.is_null() ? std::nullopt : std::optional(ParseSnapshot(entry));
}

std::map<std::string, Ref> TableMetadata::Refs() const {
  std::map<std::string, Ref> refs;
  for (const auto& [name, entry] : MemberOrNull(document.table_fields(), "refs").items()) {
    refs[name] = {entry.at("snapshot-id"), entry.at("type") == "branch", OptionalNumber(entry, "max-ref-age-ms"),
                  OptionalNumber(entry, "max-snapshot-age-ms"), OptionalNumber(entry, "min-snapshots-to-keep")};
  }
  if (const auto main = OptionalNumber(document.table_fields(), "current-snapshot-id"); main.value_or(-1) != -1) {
    refs[kMainBranch].snapshot_id = *main;
  }
  return refs;
}

std::vector<std::string> TableMetadata::LoggedFiles() const {
  std::vector<std::string> files;
  for (const json& entry : MemberOrNull(document.table_fields(), "metadata-log"))
    files.push_back(CanonicalUrl(entry.value("metadata-file", "")));
  return files;
}

std::vector<Snapshot> TableMetadata::Ancestry(const std::optional<Snapshot>& snapshot) const {
  std::map<int64_t, Snapshot> unvisited;
  for (Snapshot& other : Snapshots()) unvisited[other.id] = std::move(other);
  std::vector<Snapshot> line;
  std::optional<int64_t> id;
  if (snapshot) id = snapshot->id;
  while (id && unvisited.contains(*id)) {
    line.push_back(std::move(unvisited.at(*id)));
    unvisited.erase(*id);  // Damaged metadata may have a cycle.
    id = line.back().parent_id;
  }
  return line;
}

bool TableMetadata::IsAncestor(int64_t id, const std::optional<Snapshot>& of) const {
  return std::ranges::any_of(Ancestry(of), [&](const Snapshot& one) { return one.id == id || one.parent_id == id; });
}

TableMetadata TableMetadata::At(std::optional<Snapshot> snapshot) const {
  TableMetadata table = *this;
  table.current = std::move(snapshot);
  return table;
}

json PartitionFieldsToJson(const PartitionSpec& spec) {
  json fields = json::array();
  for (const PartitionField& field : spec.fields) {
    fields.push_back({{"source-id", field.source_id},
                      {"field-id", field.id},
                      {"name", field.name},
                      {"transform", field.transform.ToString()}});
  }
  return fields;
}

int64_t NextTimestamp(const json& document) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::max<int64_t>(std::chrono::duration_cast<std::chrono::milliseconds>(now).count(),
                           document.value("last-updated-ms", int64_t{0}));
}

TableMetadata NextVersion(const TableMetadata* previous, json document, const FileNamer& namer) {
  std::string path = StampAsSuccessor(previous, document, namer);
  return TableMetadata::Parse(std::move(path), std::move(document));
}

TableMetadata NextVersionWithHistory(const TableMetadata& previous, json document, const FileNamer& namer) {
  std::string path = StampAsSuccessor(&previous, document, namer);
  return TableMetadata::Parse(std::move(path), previous.document.FollowedBy(document));
}

bool NeedsNumberedSuccessor(const TableMetadata& table) {
  const std::optional<int64_t> number = VersionNumberOf(table.path);
  return IsDraft(table.path) || (number && *number <= HighestLoggedNumber(table.document.table_fields()));
}

}  // namespace firn::iceberg
