#include "engine/duck/name_mapping.h"

#include <algorithm>
#include <limits>

#include "common/text.h"

namespace firn::engine {
namespace {

using iceberg::MappedField;

// Hive writes column names in lower case, so a name in another case matches if none matches exactly.
const MappedField* FindMapped(const std::vector<MappedField>& mapping, const std::string& name) {
  const MappedField* caseless = nullptr;
  for (const MappedField& field : mapping) {
    if (std::ranges::count(field.names, name) > 0) return &field;
    if (std::ranges::count(field.names, AsciiLower(name), AsciiLower) > 0) caseless = &field;
  }
  return caseless;
}

void Apply(duckdb::vector<duckdb::MultiFileColumnDefinition>& columns, const std::vector<MappedField>& mapping,
           bool by_position) {
  for (size_t i = 0; i < columns.size(); ++i) {
    duckdb::MultiFileColumnDefinition& column = columns[i];
    const MappedField* field = nullptr;
    if (!by_position) {
      field = FindMapped(mapping, column.name.GetIdentifierName());
    } else if (i < mapping.size()) {
      field = &mapping[i];
    }
    constexpr iceberg::FieldId kNoField = std::numeric_limits<iceberg::FieldId>::min();
    column.identifier = duckdb::Value::INTEGER(field != nullptr ? field->id.value_or(kNoField) : kNoField);
    if (field == nullptr || column.children.empty()) continue;

    // Parquet writers name a list's element and a map's key and value as they like. A name mapping uses Iceberg's
    // names, and has no level for the repeated group that holds the key and the value.
    if (column.type.id() == duckdb::LogicalTypeId::LIST) column.children[0].name = "element";
    const bool skips_level = column.type.id() == duckdb::LogicalTypeId::MAP && !by_position;
    if (skips_level) {
      column.children[0].children.at(0).name = "key";
      column.children[0].children.at(1).name = "value";
    }
    Apply(skips_level ? column.children[0].children : column.children, field->fields, by_position);
  }
}

}  // namespace

void ApplyNameMapping(duckdb::vector<duckdb::MultiFileColumnDefinition>& columns,
                      const std::vector<MappedField>& mapping) {
  Apply(columns, mapping, /*by_position=*/false);
}

void ApplyColumnIds(duckdb::vector<duckdb::MultiFileColumnDefinition>& columns, const std::vector<MappedField>& ids) {
  Apply(columns, ids, /*by_position=*/true);
}

}  // namespace firn::engine
