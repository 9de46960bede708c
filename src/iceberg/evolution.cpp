#include "iceberg/evolution.h"

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "iceberg/limits.h"
#include "iceberg/metadata_lists.h"
#include "iceberg/name_mapping.h"
#include "iceberg/values/schema_json.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

// A property of our own: a JSON list of the properties that the table's indexes have set, and of kIdentifierFields if
// its primary key has. It tells them from those of another engine, which must stay when an index is dropped.
constexpr char kSetByIndexesProperty[] = "firn.set-by-indexes";

// It goes by the JSON form of a type, since parsing turns fixed into binary.
bool HasMapOrFixed(const json& type) {
  if (type.is_string()) return type.get_ref<const std::string&>().starts_with("fixed[");
  if (type.contains("element")) return HasMapOrFixed(type.at("element"));
  if (!type.contains("fields")) return type.value("type", "") == "map";
  return std::ranges::any_of(type.at("fields"), [](const json& field) { return HasMapOrFixed(field.at("type")); });
}

bool IsNeverNull(const Schema& schema, FieldId id) {
  return std::ranges::any_of(schema, [&](const Field& field) {
    return field.required && (field.id == id || IsNeverNull(field.type.fields, id));
  });
}

// The JSON of `schema`, with the identifier-field-ids that another engine may have set. If one of those fields is
// dropped or becomes nullable, all are left out: the rest would not identify a row.
json WithIdentifier(const json& document, const Schema& schema) {
  json entry = SchemaToJson(schema);
  for (const json& known : document.at("schemas")) {
    if (known.at("schema-id") != document.at("current-schema-id")) continue;
    const json ids = known.value(kIdentifierFields, json::array());
    if (!ids.empty() && std::ranges::all_of(ids, [&](const json& id) { return IsNeverNull(schema, id); }))
      entry[kIdentifierFields] = ids;
  }
  return entry;
}

// The schema to store. Iceberg lets a field's initial-default be set only when the field is added, so existing fields
// keep theirs.
Schema PublishedSchema(const TableDesign& design, const Schema& previous) {
  Schema schema = design.schema;
  for (Field& field : schema) {
    const Field* known = FindField(previous, field.id);
    if (known != nullptr) {
      field.initial_default = known->initial_default;
    } else if (!design.publish_initial_defaults) {
      field.initial_default = {};
    }
  }
  return schema;
}

void CheckNoPartitionSourceIsDropped(const TableMetadata& table, const Schema& schema) {
  for (const PartitionSpec& spec : table.specs) {
    for (const PartitionField& field : spec.fields) {
      // Another engine may have dropped it already.
      if (FindField(schema, field.source_id) != nullptr || FindField(table.schema, field.source_id) == nullptr)
        continue;
      throw Error(sqlstate::kFeatureNotSupported,
                  "cannot drop or rewrite column " + Quoted(table.FieldInAnySchema(field.source_id).name) +
                      ", which is or was used in partition_by",
                  "Files keep the partition spec they were written with, and readers need its columns.",
                  "Rename the column and add another, or copy the rows to a new table.");
    }
  }
}

// Returns the id of the spec for `design`, which is added to `specs` if it is new.
int32_t InternSpec(std::vector<PartitionSpec>& specs, const TableDesign& design, FieldId& last_partition_id) {
  PartitionSpec wanted;
  for (const ColumnTerm& term : design.partition_by) {
    PartitionField field{.source_id = FindColumn(design.schema, term.column)->id, .transform = term.transform};
    for (const PartitionSpec& spec : specs) {
      for (const PartitionField& known : spec.fields) {
        if (known.source_id == field.source_id && known.transform == field.transform) field.id = known.id;
      }
    }
    if (field.id == 0) {
      last_partition_id = CheckedSum(last_partition_id, 1);
      field.id = last_partition_id;
    }
    wanted.fields.push_back(field);
  }
  for (const PartitionSpec& spec : specs) {
    if (std::ranges::equal(spec.fields, wanted.fields, {}, &PartitionField::id, &PartitionField::id)) return spec.id;
    wanted.id = std::max(wanted.id, CheckedSum(spec.id, 1));
  }
  specs.push_back(wanted);
  return wanted.id;
}

// Other engines refuse a partition field that has the name of a column it is not the identity of.
// So names follow the columns, in old specs too; files refer to partition fields by id.
void NamePartitionFields(std::vector<PartitionSpec>& specs, const Schema& schema) {
  std::set<std::string> taken;
  for (const Field& column : schema) taken.insert(column.name);
  std::map<FieldId, std::string> names;
  for (PartitionSpec& spec : specs) {
    for (PartitionField& field : spec.fields) {
      const Field* source = FindField(schema, field.source_id);
      if (source == nullptr) continue;
      std::string& name = names[field.id];
      if (name.empty()) {
        name = source->name;
        if (field.transform.name != Transform::Name::kIdentity) {
          name += "_" + std::string(field.transform.Word());
          if (field.transform.TakesParameter()) name += "_" + std::to_string(field.transform.parameter);
          while (!taken.insert(name).second) name += "_";
        }
      }
      field.name = name;
    }
  }
}

void SetPartitioning(json& document, std::vector<PartitionSpec> specs, const TableDesign& design) {
  FieldId last_partition_id = document.at("last-partition-id");
  document["default-spec-id"] = InternSpec(specs, design, last_partition_id);
  document["last-partition-id"] = last_partition_id;
  NamePartitionFields(specs, design.schema);
  json& list = document["partition-specs"];
  list = json::array();
  for (const PartitionSpec& spec : specs)
    list.push_back({{"spec-id", spec.id}, {"fields", PartitionFieldsToJson(spec)}});
}

// Another engine may have set an order with transforms, which sort_by cannot express, and so leaves empty.
bool KeepsOthersOrder(const json& document, const TableMetadata& table, const TableDesign& design) {
  if (!design.sort_by.empty() || !table.sort_order.fields.empty() || !document.contains(kSortOrders.chosen))
    return false;
  return std::ranges::all_of(kSortOrders.Chosen(document).at("fields"),
                             [&](const json& field) { return FindField(design.schema, field.at("source-id")); });
}

void SetSortOrder(json& document, const TableDesign& design) {
  json fields = json::array();
  for (const ColumnTerm& term : design.sort_by) {
    fields.push_back({{"source-id", FindColumn(design.schema, term.column)->id},
                      {"transform", "identity"},
                      {"direction", term.descending ? "desc" : "asc"},
                      {"null-order", term.nulls_first ? "nulls-first" : "nulls-last"}});
  }
  json& orders = document[kSortOrders.member];
  // A table that another engine made with an order lacks order 0, which is reserved for none.
  if (kSortOrders.Find(orders, 0) == nullptr) orders.push_back({{kSortOrders.id, 0}, {"fields", json::array()}});
  document[kSortOrders.chosen] = Intern(orders, kSortOrders.id, {{"fields", std::move(fields)}});
}

// Small pages and strict filters, so that a lookup decodes little. A random key is tested against every row group, so
// a large table multiplies the rate of false positives by thousands.
std::map<std::string, std::string> PropertiesForIndexes(const TableDesign& design) {
  std::map<std::string, std::string> properties;
  if (!design.indexed_columns.empty()) properties = {{kPageRowLimitProperty, "2048"}, {kPageSizeProperty, "65536"}};
  for (const FieldId id : design.indexed_columns) {
    const Field& column = *FindField(design.schema, id);
    if (!MayHaveBloomFilter(column.type)) continue;
    properties[BloomFilterProperty(column.name)] = "true";
    properties[BloomFilterRateProperty(column.name)] = "0.0001";
  }
  return properties;
}

// `schema` is about to become the current one.
void FollowIndexes(json& document, json& schema, const TableDesign& design) {
  json& properties = document["properties"];
  if (!properties.is_object()) properties = json::object();
  for (const json& name :
       json::parse(properties.value(kSetByIndexesProperty, "[]"), nullptr, /*allow_exceptions=*/false)) {
    if (name.is_string()) (name == kIdentifierFields ? schema : properties).erase(name.get<std::string>());
  }
  properties.erase(kSetByIndexesProperty);
  json names = json::array();
  for (const auto& [name, value] : PropertiesForIndexes(design)) {
    if (properties.emplace(name, value).second) names.push_back(name);
  }
  // The specification allows only required fields of primitive types, and no floats.
  const auto may_identify = [&](FieldId id) {
    const Field& column = *FindField(design.schema, id);
    return column.required && !column.type.IsNested() && !column.type.IsFloating();
  };
  if (!design.primary_key.empty() && std::ranges::all_of(design.primary_key, may_identify)) {
    schema[kIdentifierFields] = design.primary_key;
    names.push_back(kIdentifierFields);
  }
  if (!names.empty()) properties[kSetByIndexesProperty] = names.dump();
}

void ApplyDesign(json& document, const TableMetadata& table, const TableDesign& design) {
  CheckTerms("partition_by", design.partition_by, design.schema);
  CheckTerms("sort_by", design.sort_by, design.schema);
  document["format-version"] = design.format_version;
  if (design.format_version >= 3 && !document.contains("next-row-id")) document["next-row-id"] = 0;
  document["last-column-id"] = std::max(document.value("last-column-id", 0), design.last_field_id);
  json schema = WithIdentifier(document, PublishedSchema(design, table.schema));
  FollowIndexes(document, schema, design);
  document["current-schema-id"] = Intern(document["schemas"], "schema-id", std::move(schema));
  SetPartitioning(document, table.specs, design);
  if (!KeepsOthersOrder(document, table, design)) SetSortOrder(document, design);
  if (!table.name_mapping.empty()) SetNameMapping(document, ExtendedMapping(table.name_mapping, design.schema));
  for (const auto& [name, value] : design.properties) {
    if (value) {
      document["properties"][name] = *value;
    } else {
      document["properties"].erase(name);
    }
  }
}

}  // namespace

TableMetadata NewTable(const std::string& uuid, const std::string& folder, const TableDesign& design,
                       const FileNamer& namer) {
  json document = {{"table-uuid", uuid},           {"location", folder},
                   {"last-sequence-number", 0},    {"last-partition-id", kBeforeFirstPartitionId},
                   {"properties", json::object()}, {"refs", json::object()}};
  // Older readers need "current-snapshot-id" even without a snapshot. They expect -1, which version 3 no longer allows.
  document["current-snapshot-id"] = design.format_version >= 3 ? json() : json(-1);
  for (const char* list : {"schemas", "snapshots", "snapshot-log", "metadata-log"}) document[list] = json::array();
  document["sort-orders"] = json::array({{{"order-id", 0}, {"fields", json::array()}}});
  ApplyDesign(document, {}, design);
  return NextVersion(nullptr, std::move(document), namer);
}

TableMetadata EmptyCopy(const TableMetadata& table, const std::string& uuid, const std::string& folder,
                        const FileNamer& namer) {
  json document = *table.document;
  document.update({{"table-uuid", uuid}, {"location", folder}, {"refs", json::object()}});
  document["current-snapshot-id"] = table.format_version >= 3 ? json() : json(-1);
  for (const char* list : {"snapshots", "snapshot-log", "metadata-log"}) document[list] = json::array();
  for (const char* list : kStatisticsLists) document.erase(list);
  for (const char* name :
       {"write.data.path", "write.metadata.path", "write.folder-storage.path", "write.object-storage.path"}) {
    if (document.contains("properties")) document["properties"].erase(name);
  }
  return NextVersion(nullptr, std::move(document), namer);
}

TableMetadata EvolveTable(const TableMetadata& table, const TableDesign& design, const FileNamer& namer) {
  if (design.format_version < table.format_version) {
    throw Error(sqlstate::kFeatureNotSupported, "cannot lower format_version", {},
                "Copy the rows to a new table with the lower version.");
  }
  CheckNoPartitionSourceIsDropped(table, design.schema);
  json document = *table.document;
  if (design.format_version >= 3 && !table.current) document["current-snapshot-id"] = nullptr;
  ApplyDesign(document, table, design);
  return NextVersion(&table, std::move(document), namer);
}

PartitionSpec UnpartitionedSpec(const TableMetadata& table, json& document) {
  for (const PartitionSpec& spec : table.specs) {
    if (spec.fields.empty()) return spec;
  }
  return {Intern(document["partition-specs"], "spec-id", {{"fields", json::array()}})};
}

TableDesign DesignOf(const TableMetadata& table) {
  const auto refuse = [](const std::string& what) {
    throw Error(sqlstate::kFeatureNotSupported, "a table of pg_firn's cannot have " + what, {},
                "Make the change in PostgreSQL, with ALTER TABLE. A foreign table can read such a table.");
  };
  const auto name_of = [&](FieldId id) {
    const auto column = std::ranges::find(table.schema, id, &Field::id);
    if (column == table.schema.end()) refuse("partitions or an order by a nested or dropped field");
    return column->name;
  };
  const json& fields = table.document.table_fields();
  if (HasMapOrFixed(kSchemas.Chosen(fields))) refuse("a column of type map or fixed");
  if (std::ranges::any_of(table.specs, &PartitionSpec::has_unknown_transform)) refuse("an unknown partition transform");
  TableDesign design{table.format_version, table.schema, fields.at("last-column-id")};
  for (const PartitionField& field : table.DefaultSpec().fields) {
    if (field.transform.name == Transform::Name::kVoid) refuse("a void partition transform");
    design.partition_by.push_back({name_of(field.source_id), field.transform});
  }
  for (const SortField& key : table.sort_order.fields) {
    design.sort_by.push_back({name_of(key.source_id), {}, key.descending, key.nulls_first});
  }
  const json properties = fields.value("properties", json::object());
  for (const auto& [name, value] : properties.items()) design.properties[name] = value;
  return design;
}

}  // namespace firn::iceberg
