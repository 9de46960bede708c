#include "postgres/ddl/others_design.h"

#include "common/json.h"
#include "iceberg/values/schema_json.h"
#include "postgres/pg/sql.h"

namespace firn {
namespace {

constexpr iceberg::FieldId kMaxFieldId = 1'000'000;

std::optional<std::string> TakeIdsOfStruct(iceberg::Schema& ours, const std::vector<Codec>& codecs,
                                           const iceberg::Schema& theirs, std::vector<int16_t>& attnums,
                                           bool is_nested) {
  for (const iceberg::Field& field : theirs) {
    const auto match = std::ranges::find(ours, field.name, &iceberg::Field::name);
    if (match == ours.end() || field.id < 1 || std::cmp_greater(field.id, attnums.size()) ||
        (is_nested && match->required != field.required) ||
        iceberg::TypeName(match->type) != iceberg::TypeName(field.type)) {
      return field.name;
    }
    const Codec& codec = codecs[match - ours.begin()];
    attnums[field.id - 1] = codec.number;
    match->id = field.id;
    match->initial_default = field.initial_default;
    if (auto misfit = TakeIdsOfStruct(match->type.fields, codec.members, field.type.fields, attnums, true))
      return field.name + "." + *misfit;
  }
  for (const iceberg::Field& field : ours) {
    if (iceberg::FindColumn(theirs, field.name) == nullptr) return field.name;
  }
  return std::nullopt;
}

}  // namespace

std::string PropertyOf(const iceberg::TableDesign& design, const char* name) {
  const auto found = design.properties.find(name);
  return found == design.properties.end() ? "" : found->second.value_or("");
}

std::map<std::string, std::string> OptionsOf(const iceberg::TableDesign& design) {
  const std::string age = PropertyOf(design, iceberg::kMaxSnapshotAgeProperty);
  return {{"format_version", std::to_string(design.format_version)},
          {"partition_by", iceberg::FormatTerms(design.partition_by)},
          {"sort_by", iceberg::FormatTerms(design.sort_by)},
          {"compression", PropertyOf(design, iceberg::kCompressionProperty)},
          {"target_file_size", PropertyOf(design, iceberg::kTargetFileSizeProperty)},
          {"max_snapshot_age", age.empty() ? "" : std::to_string(std::strtoll(age.c_str(), nullptr, 10) / 1000)}};
}

std::string DefaultSql(const iceberg::Type& type, const iceberg::Literal& value) {
  const nlohmann::json printed = iceberg::LiteralToJson(type, value);
  if (!printed.is_string()) return SqlLiteral(printed.dump());
  return SqlLiteral((type.kind == iceberg::Kind::kBinary ? "\\x" : "") + printed.get<std::string>());
}

std::optional<std::string> TakeIds(Definition& definition, const std::vector<Codec>& codecs,
                                   const iceberg::TableDesign& theirs) {
  if (theirs.last_field_id > kMaxFieldId) return std::to_string(theirs.last_field_id);
  definition.attnums.resize(std::max<size_t>(definition.attnums.size(), std::max(theirs.last_field_id, 0)));
  return TakeIdsOfStruct(definition.schema, codecs, theirs.schema, definition.attnums, /*is_nested=*/false);
}

}  // namespace firn
