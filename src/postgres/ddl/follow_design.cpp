#include "postgres/ddl/follow_design.h"

#include "common/text.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/ddl/others_design.h"
#include "postgres/ddl/unfilled.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/composite_types.h"
#include "postgres/table/layout.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

using iceberg::Field;
using iceberg::TableDesign;

const Field* ColumnWithId(const iceberg::Schema& schema, iceberg::FieldId id) {
  const auto found = std::ranges::find(schema, id, &Field::id);
  return found == schema.end() ? nullptr : &*found;
}

[[noreturn]] void Refuse(const std::string& name) {
  throw Error(
      sqlstate::kFeatureNotSupported, "PostgreSQL cannot follow this change to field " + Quoted(name),
      "It follows columns that are added, renamed, widened or dropped, but no change inside a struct, no list of "
      "lists, no required member, and no name of more than 63 bytes.",
      "Make the change in PostgreSQL, with ALTER TABLE or ALTER TYPE. Other engines see it at once.");
}

class DesignFollower {
 public:
  DesignFollower(Oid relid, TableDesign before, const TableDesign& after)
      : relid_(relid), table_(QualifiedName(relid)), before_(std::move(before)), after_(after) {}

  // What ALTER TABLE refuses for the sake of existing rows and their partitions does not matter if those are to go.
  void StartBlank(const Definition& definition) {
    const auto blank = AskEngine(protocol::BlankVersionRequest{definition.uuid, definition.folder, before_}, FileTag());
    DiscardAtEnd(blank.new_files);
    MovePointer(relid_, NewestPointer(relid_), blank, /*removed_rows=*/false);
    ForgetLayouts();
    Alter("RESET (partition_by, sort_by)");
    before_.partition_by.clear();
    before_.sort_by.clear();
    is_blank_ = true;
  }

  // Adds columns before it drops any, since an Iceberg table needs at least one. New and renamed columns have temporary
  // names until the end, since two columns may have swapped names.
  void FollowColumns() const {
    if (OptionsOf(before_)["sort_by"] != OptionsOf(after_)["sort_by"]) Alter("RESET (sort_by)");
    std::vector<std::pair<std::string, std::string>> names;
    for (const Field& field : after_.schema) {
      const Field* old = Predecessor(field);
      const bool keeps_name = old != nullptr && old->name == field.name;
      const std::string name = SqlIdentifier(keeps_name ? field.name : std::format("pg_firn follows {}", field.id));
      if (!keeps_name) names.emplace_back(name, SqlIdentifier(field.name));
      if (old == nullptr) AddColumn(name, field);
      if (old != nullptr && !keeps_name) Alter("RENAME " + SqlIdentifier(old->name) + " TO " + name);
      FollowColumn(name, old != nullptr ? *old : Field{.type = field.type, .write_default = field.initial_default},
                   field);
    }
    for (const Field& old : before_.schema) {
      const Field* field = ColumnWithId(after_.schema, old.id);
      if (field == nullptr || Predecessor(*field) == nullptr) Alter("DROP " + SqlIdentifier(old.name));
    }
    for (const auto& [from, to] : names) Alter(std::format("RENAME {} TO {}", from, to));
  }

  void FollowOptions() const {
    for (const auto& [name, value] : OptionsOf(after_)) {
      if (value == OptionsOf(before_)[name]) continue;
      Alter(value.empty() ? std::format("RESET ({})", name) : std::format("SET ({} = {})", name, SqlLiteral(value)));
    }
    const std::string comment = PropertyOf(after_, iceberg::kCommentProperty);
    if (comment != PropertyOf(before_, iceberg::kCommentProperty))
      ExecuteSql("COMMENT ON TABLE " + table_ + " IS " + SqlLiteral(comment));
  }

  void RecordIds(Definition definition) const {
    const OpenRelation table(relid_, NoLock);
    const auto layout = DeriveCheckedLayout(table.get(), RelationGetDescr(table.get()));
    definition.schema = layout->schema();
    if (const auto misfit = TakeIds(definition, layout->codecs, after_)) Refuse(*misfit);
    ReplaceDefinition(relid_, definition);
    ForgetLayouts();
    Pg(CacheInvalidateRelcacheByRelid, relid_);
  }

 private:
  // A replacement of the table may give a column's id to one of any other type, which is then a new column.
  const Field* Predecessor(const Field& field) const {
    const Field* old = ColumnWithId(before_.schema, field.id);
    if (old == nullptr || !is_blank_ || old->type == field.type) return old;
    return !field.type.IsNested() && iceberg::Promotes(old->type, field.type) ? old : nullptr;
  }

  // As the owner, because a change of type evaluates the table's constraints again.
  void Alter(const std::string& change) const {
    AsOwner(relid_, [&] { ExecuteSql("ALTER TABLE " + table_ + " " + change); });
  }

  // The default that a column is added with is the one that existing rows get, those of a write buffer too.
  void AddColumn(const std::string& name, const Field& field) const {
    Alter("ADD " + name + " " + MakeColumnType(TypeHome::Of(relid_), field) +
          (iceberg::IsNull(field.initial_default) ? "" : " DEFAULT " + DefaultSql(field.type, field.initial_default)));
  }

  void FollowColumn(const std::string& name, const Field& old, const Field& field) const {
    const bool changes_default = field.write_default != old.write_default;
    if (changes_default) Alter("ALTER " + name + " DROP DEFAULT");
    if (!field.type.IsNested() && field.type != old.type)
      Alter("ALTER " + name + " TYPE " + MakeColumnType(TypeHome::Of(relid_), field));
    if (changes_default && !iceberg::IsNull(field.write_default))
      Alter("ALTER " + name + " SET DEFAULT " + DefaultSql(field.type, field.write_default));
    if (field.required != old.required) Alter("ALTER " + name + (field.required ? " SET" : " DROP") + " NOT NULL");
    if (field.doc != old.doc) ExecuteSql("COMMENT ON COLUMN " + table_ + "." + name + " IS " + SqlLiteral(field.doc));
  }

  const Oid relid_;
  const std::string table_;
  TableDesign before_;
  const TableDesign& after_;
  bool is_blank_ = false;
};

}  // namespace

bool DesignsDiffer(const TableDesign& before, const TableDesign& after) {
  return before.schema != after.schema || before.last_field_id != after.last_field_id ||
         OptionsOf(before) != OptionsOf(after) ||
         PropertyOf(before, iceberg::kCommentProperty) != PropertyOf(after, iceberg::kCommentProperty);
}

void FollowDesign(Oid relid, const TableDesign& before, const TableDesign& after, bool ignores_rows) {
  CheckOwner(relid);  // PostgreSQL will not check it, since the statements run as the owner.
  const Definition definition = FindDefinition(relid).value_or(Definition{});
  // Each ALTER TABLE writes a metadata version of its own. The caller then replaces them with the other engine's.
  DesignFollower follower(relid, before, after);
  if (ignores_rows) follower.StartBlank(definition);
  follower.FollowColumns();
  follower.FollowOptions();
  follower.RecordIds(definition);
}

}  // namespace firn
