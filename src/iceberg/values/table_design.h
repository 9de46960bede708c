#pragma once

#include <map>
#include <optional>
#include <string>

#include "iceberg/values/column_terms.h"
#include "iceberg/values/schema.h"

namespace firn::iceberg {

inline constexpr char kTargetFileSizeProperty[] = "write.target-file-size-bytes";
inline constexpr char kCompressionProperty[] = "write.parquet.compression-codec";
inline constexpr char kMaxSnapshotAgeProperty[] = "history.expire.max-snapshot-age-ms";
inline constexpr char kMinSnapshotsProperty[] = "history.expire.min-snapshots-to-keep";
inline constexpr char kMetadataLogLengthProperty[] = "write.metadata.previous-versions-max";
inline constexpr char kGcEnabledProperty[] = "gc.enabled";
inline constexpr char kNameMappingProperty[] = "schema.name-mapping.default";
inline constexpr char kCommentProperty[] = "comment";
inline constexpr char kPageRowLimitProperty[] = "write.parquet.page-row-limit";
inline constexpr char kPageSizeProperty[] = "write.parquet.page-size-bytes";

inline std::string BloomFilterProperty(const std::string& column) {
  return "write.parquet.bloom-filter-enabled.column." + column;
}
inline std::string BloomFilterRateProperty(const std::string& column) {
  return "write.parquet.bloom-filter-fpp.column." + column;
}

// Floats are left out, since equal ones may differ in their bits, and so in their hashes.
inline bool MayHaveBloomFilter(const Type& type) {
  return !type.IsNested() && !type.IsFloating() && type.kind != Kind::kBoolean;
}

// A property of our own, with a random value. It tells a branch from a dropped one of the same name.
inline std::string BranchIdProperty(const std::string& branch) { return "firn.branch-id." + branch; }

// A property of our own. While a table is empty, ALTER TABLE allows changes that existing rows would not, such as a new
// NOT NULL column with no default. Older snapshots may still have rows, which a rollback would bring back without a
// valid value for the column. The property holds the last sequence number of such a snapshot.
inline std::string UnfilledProperty(FieldId id) { return "firn.unfilled-until." + std::to_string(id); }

// Everything about a table but its rows: what CREATE TABLE and ALTER TABLE ask for.
struct TableDesign {
  int32_t format_version = 2;
  Schema schema;
  FieldId last_field_id = 0;
  ColumnTerms partition_by;
  ColumnTerms sort_by;
  // Changes only: nullopt removes a property, and one that is not listed keeps its value.
  std::map<std::string, std::optional<std::string>> properties;
  // Whether fields that are new in `schema` show their initial default to other engines.
  bool publish_initial_defaults = true;
  // From the table's indexes, which other engines do not know. These are not read back from its metadata.
  std::vector<FieldId> indexed_columns;
  std::vector<FieldId> primary_key;

  FIRN_FIELDS(format_version, schema, last_field_id, partition_by, sort_by, properties, publish_initial_defaults,
              indexed_columns, primary_key)
};

}  // namespace firn::iceberg
