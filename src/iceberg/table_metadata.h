#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "iceberg/document.h"
#include "iceberg/file_io.h"
#include "iceberg/relocation.h"
#include "iceberg/values/schema.h"
#include "iceberg/values/transform.h"

namespace firn::iceberg {

struct PartitionField {
  FieldId source_id = 0;
  FieldId id = 0;
  std::string name;
  Transform transform;

  // The partition value for `value`. None if that does not fit its type, as with `truncate` of the least integer.
  // Iceberg's Java library would wrap it round, and then no engine's filter finds the row. We put such a row into an
  // unpartitioned file.
  std::optional<Literal> PartitionOf(const Type& source, const Literal& value) const;
};

struct PartitionSpec {
  int32_t id = 0;
  std::vector<PartitionField> fields;
  bool has_unknown_transform = false;

  bool IsUnpartitioned() const;
};

struct SortField {
  FieldId source_id = 0;
  bool descending = false;
  bool nulls_first = false;
};

struct SortOrder {
  int32_t id = 0;
  std::vector<SortField> fields;
};

// The sums of a snapshot's summary.
struct Totals {
  int64_t records = 0;
  int64_t bytes = 0;
  int64_t data_files = 0;
  int64_t delete_files = 0;
  int64_t position_deletes = 0;
  int64_t equality_deletes = 0;
};

struct Snapshot {
  int64_t id = 0;
  int64_t sequence = 0;
  std::string manifest_list;
  Totals totals;
  std::vector<std::string> manifests;  // Early tables of version 1 have these instead of a list.
  std::optional<int64_t> parent_id;
  int64_t timestamp_ms = 0;
  std::string operation;
};

inline constexpr char kMainBranch[] = "main";

// A branch or a tag. For retention settings that it lacks, the table's apply.
struct Ref {
  int64_t snapshot_id = 0;
  bool is_branch = true;
  std::optional<int64_t> max_ref_age_ms;
  std::optional<int64_t> max_snapshot_age_ms;
  std::optional<int64_t> min_snapshots;

  bool operator==(const Ref&) const = default;
};

// An entry of the name mapping. See name_mapping.h.
struct MappedField {
  std::optional<FieldId> id;
  std::vector<std::string> names;
  std::vector<MappedField> fields;
};

// All that a scan needs of one metadata.json. Unlike the file, it does not grow with the table's history.
struct TableState {
  // Null when the table has no such spec.
  const PartitionSpec* FindSpec(int32_t id) const;
  const PartitionSpec& Spec(int32_t id) const;
  const PartitionSpec& DefaultSpec() const { return Spec(default_spec_id); }
  // The newest schema that has the field, which may have been dropped since.
  const Schema& SchemaWith(FieldId id) const;
  const Field& FieldInAnySchema(FieldId id) const { return *FindField(SchemaWith(id), id); }
  // The types of the values in a partition tuple of `spec`.
  std::vector<Type> PartitionTypes(const PartitionSpec& spec) const;
  // Throws Error (42501) unless `file` is inside the table's folder.
  void CheckInFolder(const std::string& file) const;

  std::string path;
  int32_t format_version = 2;
  std::string uuid;
  std::string folder;
  int64_t last_sequence = 0;
  int32_t schema_id = 0;
  Schema schema;
  std::map<int32_t, Schema> schemas;
  int32_t default_spec_id = 0;
  std::vector<PartitionSpec> specs;
  SortOrder sort_order;
  std::optional<Snapshot> current;
  std::vector<MappedField> name_mapping;
  std::shared_ptr<const Relocation> relocation;  // Set for another engine's table.
};

// One metadata.json, parsed. A change edits a copy of `document`, so that what we do not model is kept.
struct TableMetadata : TableState {
  // Throws std::exception for a document that is not table metadata.
  static TableMetadata Parse(std::string path, nlohmann::json document);
  static TableMetadata Parse(std::string path, Document document);

  std::string Property(const std::string& name, const std::string& otherwise) const;
  // `otherwise` also if the property is not a whole number.
  int64_t NumberProperty(const std::string& name, int64_t otherwise) const;
  int64_t TargetFileBytes() const;

  std::vector<Snapshot> Snapshots() const;
  std::optional<Snapshot> FindSnapshot(int64_t id) const;
  std::map<std::string, Ref> Refs() const;
  // The earlier metadata files that "metadata-log" names, oldest first.
  std::vector<std::string> LoggedFiles() const;
  // The snapshot and those before it that are still there, newest first.
  std::vector<Snapshot> Ancestry(const std::optional<Snapshot>& snapshot) const;
  bool IsAncestor(int64_t id, const std::optional<Snapshot>& of) const;
  // This version with another of its snapshots as the current one.
  TableMetadata At(std::optional<Snapshot> snapshot) const;

  Document document;
  std::string branch = kMainBranch;  // The branch that a commit on top of `current` advances.
};

nlohmann::json PartitionFieldsToJson(const PartitionSpec& spec);

// Makes `document` the successor of `previous` (null for a new table): sets its time, adds `previous` to its
// "metadata-log" unless that is a draft, and gives it a path with the next version number.
TableMetadata NextVersion(const TableMetadata* previous, nlohmann::json document, const FileNamer& namer);
// The same for a `document` that began as Document::WithoutHistory: the history of `previous` is put before its own.
TableMetadata NextVersionWithHistory(const TableMetadata& previous, nlohmann::json document, const FileNamer& namer);

// Whether a reader that takes the metadata file with the highest number would miss this one: it is a draft, or has a
// number that an earlier file has reached.
bool NeedsNumberedSuccessor(const TableMetadata& table);

// Now, in milliseconds, but never before the table's last change: readers refuse logs that run backwards.
int64_t NextTimestamp(const nlohmann::json& document);

}  // namespace firn::iceberg
