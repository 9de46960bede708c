#include "postgres/table/layout.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "common/text.h"
#include "iceberg/values/schema_json.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/settings/settings.h"
#include "postgres/table/external_layout.h"
#include "postgres/table/refs.h"
#include "postgres/table/statement_context.h"
#include "postgres/table/versions.h"
#include "postgres/types/decimal.h"
#include "postgres/types/encode.h"

namespace firn {

namespace {

// Two snapshots of one transaction that agree in these see the same commits.
using SnapshotKey = std::tuple<TransactionId, uint32, int32, CommandId>;

struct CachedLayout {
  SharedLayout layout;
  // The snapshot and the table version in which the branch was last looked for.
  std::optional<SnapshotKey> snapshot;
  std::string location;
};

std::unordered_map<Oid, CachedLayout> cached_layouts;
std::unordered_map<Oid, SharedLayout> buffer_layouts;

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
  const TableRewrite* rewrite = FindRewrite(layout.relid);
  for (size_t i = 0; i < layout.codecs.size(); ++i) {
    iceberg::Field& field = layout.definition.schema[i];
    if (std::cmp_less_equal(field.id, known_ids)) continue;
    const Codec& codec = layout.codecs[i];
    if (rewrite != nullptr && rewrite->rewrites_files()) continue;  // Every row gets a value of its own.
    bool is_null = false;
    const Datum value = Pg(getmissingattr, attributes, int{AttributeOf(codec)}, &is_null);
    if (rewrite != nullptr && rewrite->defaults.contains(codec.number)) {
      field.initial_default = rewrite->defaults.at(codec.number);
    } else if (!is_null) {
      field.initial_default = ToInitialDefault(layout, i, value).value_or(iceberg::Literal{});
    }
  }
}

// Others may create or drop the branch while this transaction runs. A statement must see the branches of its snapshot,
// as it does the rows, so the cached layout is replaced if the branch has appeared or gone.
void FollowBranch(Relation relation, CachedLayout& cached) {
  Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : nullptr;
  const auto key = snapshot != nullptr
                       ? SnapshotKey(snapshot->xmax, snapshot->xcnt, snapshot->subxcnt, snapshot->curcid)
                       : SnapshotKey();
  if (cached.snapshot == key) return;
  const std::string location = VisibleLocation(*cached.layout, snapshot);
  if (location != cached.location) {
    const bool had_branch = !cached.layout->branch.empty();
    const std::string name = BranchSetting();
    if (FindBranch(location, name).has_value() != had_branch) {
      auto layout = DeriveLayout(relation, RelationGetDescr(relation));
      if (had_branch) {
        layout->missing_branch = name;
      } else {
        layout->branch = name;
      }
      cached.layout = std::move(layout);
    }
  }
  cached.snapshot = key;
  cached.location = location;
}

void DemandExactValues(Codec& codec) {
  codec.must_be_exact = true;
  std::ranges::for_each(codec.members, DemandExactValues);
}

// A numeric inside an array or a composite gets none, so one with trailing zeros cannot be stored.
void AddScaleFields(TableLayout& layout, iceberg::Schema& schema) {
  for (size_t i = 0, columns = schema.size(); i < columns; ++i) {
    if (layout.codecs[i].storage != Storage::kUnconstrainedNumeric) {
      DemandExactValues(layout.codecs[i]);
      continue;
    }
    std::string name = schema[i].name + "__scale";
    while (iceberg::FindColumn(schema, name) != nullptr) name += '_';
    Codec scale = Codec::For(INT4OID, -1, layout.memory.get());
    scale.number = ScaleFieldOf(layout.codecs[i].number);
    schema.push_back({.name = name, .type = scale.type});
    layout.codecs.push_back(std::move(scale));
  }
}

SharedLayout NewLayout(Relation relation) {
  if (relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE) return DeriveExternalLayout(relation);
  auto layout = DeriveLayout(relation, RelationGetDescr(relation));
  if (!layout->is_tiered()) layout->missing_branch = BranchSetting();  // It has main alone.
  return layout;
}

}  // namespace

std::optional<size_t> TableLayout::Find(AttrNumber attnum) const {
  const auto found = std::ranges::lower_bound(codecs, attnum, {}, &Codec::number);
  if (found == codecs.end() || found->number != attnum) return std::nullopt;
  return found - codecs.begin();
}

size_t TableLayout::column_count() const {
  return std::ranges::upper_bound(codecs, kScaleFieldOffset, {}, &Codec::number) - codecs.begin();
}

std::optional<iceberg::Literal> ToInitialDefault(const TableLayout& layout, size_t column, Datum value) {
  const Codec& codec = layout.codecs[column];
  if (IsScaleField(codec.number)) return int64_t{Pg(DisplayScaleOf, value)};
  if (codec.type.IsNested()) return std::nullopt;
  try {
    iceberg::Literal literal = ToLiteral(codec, value, layout.options.clamp);
    if (iceberg::IsPortableDefault(codec.type, literal)) return literal;
    return std::nullopt;
  } catch (const UnstorableValue&) {
    return std::nullopt;
  }
}

std::shared_ptr<TableLayout> DeriveLayout(Relation relation, TupleDesc attributes) {
  return DeriveLayout(relation, attributes, OptionList::Of(RelationGetRelid(relation)));
}

std::shared_ptr<TableLayout> DeriveLayout(Relation relation, TupleDesc attributes, OptionList options) {
  auto layout = std::make_shared<TableLayout>();
  layout->relid = RelationGetRelid(relation);
  layout->name = NameOf(relation);
  KeepIcebergOptions(options);  // A heap table that is being converted still has its own.
  layout->options = TableOptions::Parse(options);

  iceberg::Schema schema;
  for (int i = 0; i < attributes->natts; ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(attributes, i);
    if (attribute.attisdropped || attribute.attgenerated == ATTRIBUTE_GENERATED_VIRTUAL) continue;
    Codec& codec =
        layout->codecs.emplace_back(Codec::For(attribute.atttypid, attribute.atttypmod, layout->memory.get()));
    codec.number = attribute.attnum;
    schema.push_back({.name = NameOf(attribute), .type = codec.type, .required = IsProvenNotNull(attributes, i)});
  }

  if (layout->is_tiered()) AddScaleFields(*layout, schema);

  layout->definition = FindDefinition(layout->relid).value_or(Definition{});
  Definition& definition = layout->definition;
  const size_t known_ids = definition.attnums.size();
  if (const TableRewrite* rewrite = FindRewrite(layout->relid);
      rewrite != nullptr && attributes == RelationGetDescr(relation))
    std::erase_if(definition.schema,
                  [&](const iceberg::Field& field) { return rewrite->retired_fields.contains(field.id); });
  AssignIds(schema, layout->codecs, definition.schema, definition.attnums);
  definition.schema = std::move(schema);
  if (layout->is_registered()) SetInitialDefaults(*layout, attributes, known_ids);
  return layout;
}

SharedLayout LayoutOf(Relation relation) {
  const Oid relid = RelationGetRelid(relation);
  auto found = cached_layouts.find(relid);
  if (found == cached_layouts.end()) found = cached_layouts.emplace(relid, CachedLayout{NewLayout(relation)}).first;
  const TableLayout& layout = *found->second.layout;
  if (layout.is_registered() && !(layout.branch.empty() && layout.missing_branch.empty()))
    FollowBranch(relation, found->second);
  return found->second.layout;
}

SharedLayout LayoutOf(Oid locked_relid) { return LayoutOf(OpenRelation(locked_relid, NoLock).get()); }

SharedLayout LayoutForBuffer(Relation relation) {
  // Any relation may be the composite type of a column.
  [[maybe_unused]] static const bool is_watching = [] {
    CacheRegisterRelcacheCallback([](Datum, Oid) { buffer_layouts.clear(); }, 0);
    return true;
  }();
  if (!BranchSetting().empty()) return nullptr;
  const auto found = buffer_layouts.find(RelationGetRelid(relation));
  SharedLayout layout = found != buffer_layouts.end() ? found->second : LayoutOf(relation);
  if (!layout->options.write_buffer || !layout->is_registered()) return nullptr;
  buffer_layouts.try_emplace(layout->relid, layout);
  return layout;
}

SharedLayout LayoutForRows(Relation relation) {
  const SharedLayout layout = LayoutForBuffer(relation);
  return layout ? layout : LayoutOf(relation);
}

void ForgetLayouts() { cached_layouts.clear(); }

}  // namespace firn
