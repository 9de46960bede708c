#include "postgres/table/external_layout.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/table/external_types.h"

namespace firn {
namespace {

// Beyond the ids that tables use, and below those that the specification reserves.
constexpr iceberg::FieldId kFirstAbsentId = 2'000'000'000;

const iceberg::Field* FieldOf(const TableLayout& layout, const iceberg::Schema& stored,
                              const FormData_pg_attribute& attribute) {
  if (const auto id = FieldIdOf(layout.relid, attribute.attnum)) {
    const auto found = std::ranges::find(stored, *id, &iceberg::Field::id);
    return found != stored.end() ? &*found : nullptr;
  }
  if (const iceberg::Field* named = iceberg::FindColumn(stored, NameOf(attribute))) return named;
  throw Error(sqlstate::kUndefinedColumn,
              "the Iceberg table behind " + TableName(layout.relid) + " has no column " + Quoted(NameOf(attribute)), {},
              "Leave the column list empty to have it inferred, or give the column OPTIONS (field_id 'N').");
}

}  // namespace

SharedLayout DeriveExternalLayout(Relation relation) {
  auto layout = std::make_shared<TableLayout>();
  layout->relid = RelationGetRelid(relation);
  layout->name = NameOf(relation);
  const iceberg::Schema& stored = layout->external.emplace(DescribeExternal(layout->relid)).version.schema;
  const bool is_in_catalog = std::holds_alternative<protocol::CatalogEntry>(layout->external->version.version);
  const std::string option = is_in_catalog ? "catalog_table_name" : "path";
  const std::string remedy = std::format("{0} again with ALTER FOREIGN TABLE ... OPTIONS (SET {0} ...)", option);
  if (layout->external->IsAnotherTable()) {
    throw Error(sqlstate::kNotInPrerequisiteState,
                "the " + option + " of " + TableName(layout->relid) + " now leads to another Iceberg table", {},
                "Set the " + remedy + ", which matches columns by name.");
  }
  MemoryContext memory = layout->memory.get();
  for (int i = 0; i < RelationGetNumberOfAttributes(relation); ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(relation), i);
    if (attribute.attisdropped || attribute.attgenerated == ATTRIBUTE_GENERATED_VIRTUAL) continue;
    const iceberg::Field* found = FieldOf(*layout, stored, attribute);
    iceberg::Field field = found != nullptr ? *found : iceberg::Field{kFirstAbsentId + i};
    std::optional<Codec> codec = found != nullptr
                                     ? ExternalCodec(field.type, attribute.atttypid, attribute.atttypmod, memory)
                                     : Codec::For(attribute.atttypid, attribute.atttypmod, memory);
    if (!codec) {
      throw Error(sqlstate::kDatatypeMismatch,
                  std::format("column {} of {} cannot hold its Iceberg field", Quoted(NameOf(attribute)),
                              TableName(layout->relid)),
                  std::format("The column is {}, and the field is {}.",
                              TypeNameOf(attribute.atttypid, attribute.atttypmod), iceberg::TypeName(field.type)),
                  "Leave the column list empty to have it inferred. After the Iceberg table has changed, set the " +
                      remedy + ".");
    }
    if (std::ranges::count(layout->schema(), field.id, &iceberg::Field::id) > 0) {
      throw Error(sqlstate::kDuplicateColumn,
                  std::format("two columns of {} have field id {}", TableName(layout->relid), field.id), {},
                  "Drop one of them.");
    }
    codec->number = attribute.attnum;
    field.name = NameOf(attribute);
    field.type = codec->type;
    layout->definition.schema.push_back(std::move(field));
    layout->codecs.push_back(*std::move(codec));
  }
  return layout;
}

}  // namespace firn
