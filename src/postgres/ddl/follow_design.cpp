#include "postgres/ddl/follow_design.h"

#include "common/text.h"
#include "postgres/ddl/unfilled.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/composite_types.h"
#include "postgres/table/layout.h"

namespace firn {
namespace {

using iceberg::Field;
using iceberg::TableDesign;
using Options = std::map<std::string, std::string>;

const Field* ColumnWithId(const iceberg::Schema& schema, iceberg::FieldId id) {
  const auto found = std::ranges::find(schema, id, &Field::id);
  return found == schema.end() ? nullptr : &*found;
}

std::string Property(const TableDesign& design, const char* name) {
  const auto found = design.properties.find(name);
  return found == design.properties.end() ? "" : found->second.value_or("");
}

// The table options that stand for the design. An option that is not set has an empty value.
Options OptionsOf(const TableDesign& design) {
  const std::string age = Property(design, iceberg::kMaxSnapshotAgeProperty);
  return {{"format_version", std::to_string(design.format_version)},
          {"partition_by", iceberg::FormatTerms(design.partition_by)},
          {"sort_by", iceberg::FormatTerms(design.sort_by)},
          {"compression", Property(design, iceberg::kCompressionProperty)},
          {"target_file_size", Property(design, iceberg::kTargetFileSizeProperty)},
          {"max_snapshot_age", age.empty() ? "" : std::to_string(std::strtoll(age.c_str(), nullptr, 10) / 1000)}};
}

[[noreturn]] void Refuse(const std::string& name) {
  throw Error(
      sqlstate::kFeatureNotSupported, "PostgreSQL cannot follow this change to field " + Quoted(name),
      "It follows columns that are added, renamed, widened or dropped, but no change inside a struct, no list of "
      "lists, no required member, and no name of more than 63 bytes.",
      "Make the change in PostgreSQL, with ALTER TABLE or ALTER TYPE. Other engines see it at once.");
}

// `ours` is derived from the altered relation, and `theirs` is the other engine's schema. Matches their fields by name,
// copies the ids and initial defaults to `ours`, and records in `attnums` the attribute behind each id.
void TakeIds(iceberg::Schema& ours, const std::vector<Codec>& codecs, const iceberg::Schema& theirs,
             std::vector<int16_t>& attnums) {
  for (const Field& field : theirs) {
    const auto match = std::ranges::find(ours, field.name, &Field::name);
    if (match == ours.end() || field.id < 1 || std::cmp_greater(field.id, attnums.size()) ||
        match->required != field.required || match->type.fields.size() != field.type.fields.size() ||
        iceberg::TypeName(match->type) != iceberg::TypeName(field.type)) {
      Refuse(field.name);
    }
    const Codec& codec = codecs[match - ours.begin()];
    attnums[field.id - 1] = codec.number;
    match->id = field.id;
    match->initial_default = field.initial_default;
    TakeIds(match->type.fields, codec.members, field.type.fields, attnums);
  }
}

class DesignFollower {
 public:
  DesignFollower(Oid relid, const TableDesign& before, const TableDesign& after)
      : relid_(relid), table_(QualifiedName(relid)), before_(before), after_(after) {}

  // Adds columns before it drops any, since an Iceberg table needs at least one. New and renamed columns have temporary
  // names until the end, since two columns may have swapped names.
  void FollowColumns() const {
    if (OptionsOf(before_)["sort_by"] != OptionsOf(after_)["sort_by"]) Alter("RESET (sort_by)");
    std::vector<std::pair<std::string, std::string>> names;
    for (const Field& field : after_.schema) {
      const Field* old = ColumnWithId(before_.schema, field.id);
      const bool keeps_name = old != nullptr && old->name == field.name;
      const std::string name = SqlIdentifier(keeps_name ? field.name : std::format("pg_firn follows {}", field.id));
      if (!keeps_name) names.emplace_back(name, SqlIdentifier(field.name));
      if (old == nullptr) Alter("ADD " + name + " " + MakeColumnType(TypeHome::Of(relid_), field));
      if (old != nullptr && !keeps_name) Alter("RENAME " + SqlIdentifier(old->name) + " TO " + name);
      FollowColumn(name, old != nullptr ? *old : Field{.type = field.type}, field);
    }
    for (const Field& old : before_.schema) {
      if (ColumnWithId(after_.schema, old.id) == nullptr) Alter("DROP " + SqlIdentifier(old.name));
    }
    for (const auto& [from, to] : names) Alter(std::format("RENAME {} TO {}", from, to));
  }

  void FollowOptions() const {
    for (const auto& [name, value] : OptionsOf(after_)) {
      if (value == OptionsOf(before_)[name]) continue;
      Alter(value.empty() ? std::format("RESET ({})", name) : std::format("SET ({} = {})", name, SqlLiteral(value)));
    }
    const std::string comment = Property(after_, iceberg::kCommentProperty);
    if (comment != Property(before_, iceberg::kCommentProperty))
      ExecuteSql("COMMENT ON TABLE " + table_ + " IS " + SqlLiteral(comment));
  }

  void RecordIds(Definition definition) const {
    const OpenRelation table(relid_, NoLock);
    const auto layout = DeriveCheckedLayout(table.get(), RelationGetDescr(table.get()));
    if (after_.last_field_id > kMaxFieldId) Refuse(std::to_string(after_.last_field_id));
    definition.attnums.resize(std::max<size_t>(definition.attnums.size(), std::max(after_.last_field_id, 0)));
    definition.schema = layout->schema();
    TakeIds(definition.schema, layout->codecs, after_.schema, definition.attnums);
    ReplaceDefinition(relid_, definition);
    ForgetLayouts();
    Pg(CacheInvalidateRelcacheByRelid, relid_);
  }

 private:
  static constexpr iceberg::FieldId kMaxFieldId = 1'000'000;

  // As the owner, because a change of type evaluates the table's constraints again.
  void Alter(const std::string& change) const {
    AsOwner(relid_, [&] { ExecuteSql("ALTER TABLE " + table_ + " " + change); });
  }

  void FollowColumn(const std::string& name, const Field& old, const Field& field) const {
    if (!field.type.IsNested() && field.type != old.type)
      Alter("ALTER " + name + " TYPE " + MakeColumnType(TypeHome::Of(relid_), field));
    if (field.required != old.required) Alter("ALTER " + name + (field.required ? " SET" : " DROP") + " NOT NULL");
    if (field.doc != old.doc) ExecuteSql("COMMENT ON COLUMN " + table_ + "." + name + " IS " + SqlLiteral(field.doc));
  }

  const Oid relid_;
  const std::string table_;
  const TableDesign& before_;
  const TableDesign& after_;
};

}  // namespace

bool DesignsDiffer(const TableDesign& before, const TableDesign& after) {
  return before.schema != after.schema || before.last_field_id != after.last_field_id ||
         OptionsOf(before) != OptionsOf(after) ||
         Property(before, iceberg::kCommentProperty) != Property(after, iceberg::kCommentProperty);
}

void FollowDesign(Oid relid, const TableDesign& before, const TableDesign& after) {
  CheckOwner(relid);  // PostgreSQL will not check it, since the statements run as the owner.
  const Definition definition = FindDefinition(relid).value_or(Definition{});
  // Each ALTER TABLE writes a metadata version of its own. The caller then replaces them with the other engine's.
  const DesignFollower follower(relid, before, after);
  follower.FollowColumns();
  follower.FollowOptions();
  follower.RecordIds(definition);
}

}  // namespace firn
