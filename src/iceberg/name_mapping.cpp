#include "iceberg/name_mapping.h"

#include <algorithm>

#include "common/json.h"
#include "iceberg/values/table_design.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

const MappedField* FindNamed(const std::vector<MappedField>& mapping, const std::string& name) {
  const auto found = std::ranges::find_if(
      mapping, [&](const MappedField& field) { return std::ranges::count(field.names, name) > 0; });
  return found == mapping.end() ? nullptr : &*found;
}

json ToJson(const std::vector<MappedField>& mapping) {
  json list = json::array();
  for (const MappedField& field : mapping) {
    json& entry = list.emplace_back(json{{"names", field.names}});
    if (field.id) entry["field-id"] = *field.id;
    if (!field.fields.empty()) entry["fields"] = ToJson(field.fields);
  }
  return list;
}

}  // namespace

std::vector<MappedField> ExtendedMapping(std::vector<MappedField> mapping, const Schema& schema) {
  for (const Field& field : schema) {
    const bool is_free = FindNamed(mapping, field.name) == nullptr;
    auto mapped = std::ranges::find(mapping, field.id, &MappedField::id);
    if (mapped == mapping.end()) {
      if (!is_free) continue;
      mapped = mapping.insert(mapped, {field.id});
    }
    if (is_free) mapped->names.push_back(field.name);
    mapped->fields = ExtendedMapping(std::move(mapped->fields), field.type.fields);
  }
  return mapping;
}

void SetNameMapping(json& document, const std::vector<MappedField>& mapping) {
  document["properties"][kNameMappingProperty] = ToJson(mapping).dump();
}

std::optional<std::string> FindMisleadingName(const Schema& stored, const Schema& schema,
                                              const std::vector<MappedField>& mapping) {
  for (const Field& column : stored) {
    const Field* field = FindColumn(schema, column.name);
    if (field == nullptr) continue;
    const MappedField* mapped = FindNamed(mapping, column.name);
    if (mapped == nullptr || mapped->id != field->id) return column.name;
    if (auto name = FindMisleadingName(column.type.fields, field->type.fields, mapped->fields)) return name;
  }
  return std::nullopt;
}

}  // namespace firn::iceberg
