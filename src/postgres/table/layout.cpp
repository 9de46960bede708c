#include "postgres/table/layout.h"

#include <algorithm>
#include <unordered_map>

#include "common/text.h"
#include "iceberg/values/schema_json.h"
#include "postgres/client/engine_call.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/external/external_layout.h"
#include "postgres/settings.h"
#include "postgres/transaction/transaction.h"
#include "postgres/types/encode.h"

namespace firn {

const char kRewriteRecipe[] =
    "In one transaction: ADD COLUMN a plain new column, fill it with UPDATE, DROP COLUMN the old one if there is one, "
    "and RENAME COLUMN the new one.";

namespace {

std::unordered_map<Oid, LayoutPointer> cached_layouts;

// `fields` and `codecs` are one struct's members, and `stored` is what that struct had before.
void AssignIds(iceberg::Schema& fields, const std::vector<Codec>& codecs, const iceberg::Schema& stored,
               std::vector<int16_t>& attnums) {
  std::unordered_map<AttrNumber, const iceberg::Field*> by_number;
  for (const iceberg::Field& field : stored) by_number[attnums.at(field.id - 1)] = &field;
  for (size_t i = 0; i < fields.size(); ++i) {
    iceberg::Field& field = fields[i];
    if (const iceberg::Field* known = by_number[codecs[i].number]) {
      std::tie(field.id, field.doc, field.initial_default, field.write_default) =
          std::tie(known->id, known->doc, known->initial_default, known->write_default);
    } else {
      attnums.push_back(codecs[i].number);
      field.id = static_cast<iceberg::FieldId>(attnums.size());
    }
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    const iceberg::Field* known = by_number[codecs[i].number];
    AssignIds(fields[i].type.fields, codecs[i].members, known != nullptr ? known->type.fields : iceberg::Schema{},
              attnums);
  }
}

void SetInitialDefaults(TableLayout& layout, TupleDesc attributes, size_t known_ids) {
  const InitialDefaults known = RewrittenDefaults(layout.relid);
  for (size_t i = 0; i < layout.codecs.size(); ++i) {
    iceberg::Field& field = layout.definition.schema[i];
    if (std::cmp_less_equal(field.id, known_ids)) continue;
    const AttrNumber attnum = layout.codecs[i].number;
    bool is_null = false;
    const Datum value = Pg(getmissingattr, attributes, int{attnum}, &is_null);
    if (known.contains(attnum)) {
      field.initial_default = known.at(attnum);
    } else if (!is_null) {
      field.initial_default = ToInitialDefault(layout, i, value);
    }
  }
}

bool HasBranch(const TableLayout& layout, const std::string& name) {
  if (!layout.is_registered()) return false;
  const protocol::ReportRequest request{protocol::ReportRequest::Kind::kRefs,
                                        NewestPointer(layout.relid).metadata_location};
  return std::ranges::any_of(AskEngine(request, {}), [&](const auto& ref) {
    return std::get<std::string>(ref.at(0)) == name && std::get<std::string>(ref.at(1)) == "branch";
  });
}

}  // namespace

std::optional<size_t> TableLayout::Find(AttrNumber attnum) const {
  const auto found = std::ranges::lower_bound(codecs, attnum, {}, &Codec::number);
  if (found == codecs.end() || found->number != attnum) return std::nullopt;
  return found - codecs.begin();
}

iceberg::Literal ToInitialDefault(const TableLayout& layout, size_t column, Datum value) {
  const Codec& codec = layout.codecs[column];
  const std::string& name = layout.schema()[column].name;
  try {
    if (!codec.type.IsNested()) {
      iceberg::Literal literal = ToLiteral(codec, value, layout.options.clamp);
      if (iceberg::IsPortableDefault(codec.type, literal)) return literal;
    }
  } catch (const UnstorableValue& problem) {
    if (MayHaveRows(layout)) throw problem.ForColumn(name, layout.name);
  }
  if (!MayHaveRows(layout)) return {};
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot give existing rows this default for column " + Quoted(name) + " without rewriting them",
              "Iceberg records no default that is an array, composite or interval, NaN or infinite, or outside the "
              "years 1 to 9999.",
              "ADD COLUMN with no default, fill it with UPDATE, then SET DEFAULT.");
}

std::shared_ptr<TableLayout> DeriveLayout(Relation relation, TupleDesc attributes) {
  auto layout = std::make_shared<TableLayout>();
  layout->relid = RelationGetRelid(relation);
  layout->name = NameOf(relation);
  OptionList options = OptionList::Of(layout->relid);
  options.KeepIcebergOptions();  // A heap table that is being converted still has its own.
  layout->options = TableOptions::Parse(options);

  iceberg::Schema schema;
  for (int i = 0; i < attributes->natts; ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(attributes, i);
    if (attribute.attisdropped || attribute.attgenerated == ATTRIBUTE_GENERATED_VIRTUAL) continue;
    Codec& codec =
        layout->codecs.emplace_back(Codec::For(attribute.atttypid, attribute.atttypmod, layout->memory.get()));
    codec.number = attribute.attnum;
    schema.push_back({.name = NameOf(attribute),
                      .type = codec.type,
                      .required = TupleDescCompactAttr(attributes, i)->attnullability == ATTNULLABLE_VALID});
  }

  Definition& definition = layout->definition = FindDefinition(layout->relid).value_or(Definition{});
  const size_t known_ids = definition.attnums.size();
  AssignIds(schema, layout->codecs, definition.schema, definition.attnums);
  definition.schema = std::move(schema);
  if (layout->is_registered()) SetInitialDefaults(*layout, attributes, known_ids);
  return layout;
}

LayoutPointer LayoutOf(Relation relation) {
  const Oid relid = RelationGetRelid(relation);
  if (const auto found = cached_layouts.find(relid); found != cached_layouts.end()) return found->second;
  const bool is_foreign = relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE;
  if (is_foreign) return cached_layouts[relid] = DeriveExternalLayout(relation);
  auto layout = DeriveLayout(relation, RelationGetDescr(relation));
  if (const std::string branch = BranchSetting(); !branch.empty())
    (HasBranch(*layout, branch) ? layout->branch : layout->missing_branch) = branch;
  return cached_layouts[relid] = std::move(layout);
}

void ForgetLayouts() { cached_layouts.clear(); }

}  // namespace firn
