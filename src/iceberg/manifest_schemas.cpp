#include "iceberg/manifest_schemas.h"

#include <format>

#include "common/json.h"
#include "iceberg/avro.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

json Required(FieldId id, const std::string& name, json type) {
  return {{"name", name}, {"type", std::move(type)}, {"field-id", id}};
}

json Optional(FieldId id, const std::string& name, json type) {
  json field = Required(id, name, json::array({"null", std::move(type)}));
  field["default"] = nullptr;
  return field;
}

json Record(const std::string& name, std::vector<json> fields) {
  return {{"type", "record"}, {"name", name}, {"fields", std::move(fields)}};
}

json List(FieldId element_id, json items) {
  return {{"type", "array"}, {"items", std::move(items)}, {"element-id", element_id}};
}

json MapByFieldId(FieldId key_id, const char* value_type) {
  const json pair = Record(std::format("k{}_v{}", key_id, key_id + 1),
                           {Required(key_id, "key", "int"), Required(key_id + 1, "value", value_type)});
  return {{"type", "array"}, {"logicalType", "map"}, {"items", pair}};
}

// A named Avro type may be defined only once in a schema, so fixed types carry the field's id.
json PartitionValueType(const Type& type, FieldId id) {
  switch (type.kind) {
    case Kind::kDate:
      return {{"type", "int"}, {"logicalType", "date"}};
    case Kind::kTime:
      return {{"type", "long"}, {"logicalType", "time-micros"}};
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return {
          {"type", "long"}, {"logicalType", "timestamp-micros"}, {"adjust-to-utc", type.kind == Kind::kTimestampTz}};
    case Kind::kUuid:
      return {{"type", "fixed"}, {"name", std::format("uuid_fixed_{}", id)}, {"size", 16}, {"logicalType", "uuid"}};
    case Kind::kDecimal:
      return {{"type", "fixed"},
              {"name", std::format("decimal_{}_{}_{}", type.precision, type.scale, id)},
              {"size", DecimalWidth(type.precision)},
              {"logicalType", "decimal"},
              {"precision", type.precision},
              {"scale", type.scale}};
    case Kind::kBinary:
      return "bytes";
    default:
      return TypeName(type);
  }
}

json PartitionRecord(const PartitionSpec& spec, const std::vector<Type>& types) {
  std::vector<json> fields;
  for (size_t i = 0; i < spec.fields.size(); ++i) {
    const PartitionField& field = spec.fields[i];
    const std::string name = avro::SafeName(field.name);
    fields.push_back(Optional(field.id, name, PartitionValueType(types[i], field.id)));
    if (name != field.name) fields.back()["iceberg-field-name"] = field.name;
  }
  return Record("r102", std::move(fields));
}

}  // namespace

json ManifestEntrySchema(int format_version, const PartitionSpec& spec, const std::vector<Type>& types) {
  std::vector<json> file = {Required(134, "content", "int"),
                            Required(100, "file_path", "string"),
                            Required(101, "file_format", "string"),
                            Required(102, "partition", PartitionRecord(spec, types)),
                            Required(103, "record_count", "long"),
                            Required(104, "file_size_in_bytes", "long"),
                            Optional(108, "column_sizes", MapByFieldId(117, "long")),
                            Optional(109, "value_counts", MapByFieldId(119, "long")),
                            Optional(110, "null_value_counts", MapByFieldId(121, "long")),
                            Optional(137, "nan_value_counts", MapByFieldId(138, "long")),
                            Optional(125, "lower_bounds", MapByFieldId(126, "bytes")),
                            Optional(128, "upper_bounds", MapByFieldId(129, "bytes")),
                            Optional(131, "key_metadata", "bytes"),
                            Optional(132, "split_offsets", List(133, "long")),
                            Optional(135, "equality_ids", List(136, "int")),
                            Optional(140, "sort_order_id", "int"),
                            Optional(143, "referenced_data_file", "string")};
  if (format_version >= 3) {
    file.push_back(Optional(142, "first_row_id", "long"));
    file.push_back(Optional(144, "content_offset", "long"));
    file.push_back(Optional(145, "content_size_in_bytes", "long"));
  }
  return Record("manifest_entry", {Required(0, "status", "int"), Optional(1, "snapshot_id", "long"),
                                   Optional(3, "sequence_number", "long"), Optional(4, "file_sequence_number", "long"),
                                   Required(2, "data_file", Record("r2", std::move(file)))});
}

json ManifestFileSchema(int format_version) {
  const json summary =
      Record("r508", {Required(509, "contains_null", "boolean"), Optional(518, "contains_nan", "boolean"),
                      Optional(510, "lower_bound", "bytes"), Optional(511, "upper_bound", "bytes")});
  std::vector<json> fields = {
      Required(500, "manifest_path", "string"),     Required(501, "manifest_length", "long"),
      Required(502, "partition_spec_id", "int"),    Required(517, "content", "int"),
      Required(515, "sequence_number", "long"),     Required(516, "min_sequence_number", "long"),
      Required(503, "added_snapshot_id", "long"),   Required(504, "added_files_count", "int"),
      Required(505, "existing_files_count", "int"), Required(506, "deleted_files_count", "int"),
      Required(512, "added_rows_count", "long"),    Required(513, "existing_rows_count", "long"),
      Required(514, "deleted_rows_count", "long"),  Optional(507, "partitions", List(508, summary)),
      Optional(519, "key_metadata", "bytes")};
  if (format_version >= 3) fields.push_back(Optional(520, "first_row_id", "long"));
  return Record("manifest_file", std::move(fields));
}

}  // namespace firn::iceberg
