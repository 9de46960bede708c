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
inline constexpr char kNameMappingProperty[] = "schema.name-mapping.default";
inline constexpr char kCommentProperty[] = "comment";

// Everything about a table but its rows: what CREATE TABLE and ALTER TABLE ask for.
struct TableDesign {
  int32_t format_version = 2;
  Schema schema;
  FieldId last_field_id = 0;
  ColumnTerms partition_by;
  ColumnTerms sort_by;
  std::map<std::string, std::optional<std::string>> properties;  // No value removes one; others are left alone.
  // Whether fields that are new in `schema` show their initial default to other engines.
  bool publish_initial_defaults = true;

  FIRN_FIELDS(format_version, schema, last_field_id, partition_by, sort_by, properties, publish_initial_defaults)
};

}  // namespace firn::iceberg
