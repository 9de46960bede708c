#include "postgres/ddl/existing_table.h"

#include "common/text.h"
#include "postgres/ddl/design.h"
#include "postgres/ddl/others_design.h"
#include "postgres/ddl/remote_tables.h"
#include "postgres/ddl/sync.h"
#include "postgres/keys/duplicates.h"
#include "postgres/keys/foreign_keys.h"
#include "postgres/pg/sql.h"
#include "postgres/settings/settings.h"
#include "postgres/table/composite_types.h"
#include "postgres/table/refs.h"
#include "postgres/table/remote_table.h"
#include "postgres/transaction/row_check.h"

namespace firn {
namespace {

List* ColumnsFor(const iceberg::Schema& schema, const TypeHome& home) {
  std::vector<std::string> columns;
  for (const iceberg::Field& field : schema) {
    std::string& column = columns.emplace_back(SqlIdentifier(field.name) + " " + MakeColumnType(home, field));
    if (field.required) column += " NOT NULL";
    if (!iceberg::IsNull(field.write_default)) column += " DEFAULT " + DefaultSql(field.type, field.write_default);
  }
  return reinterpret_cast<CreateStmt*>(ParseSql("CREATE TABLE t (" + Join(columns, ", ") + ")")->stmt)->tableElts;
}

// Not by COMMENT statements, each of which would write a version.
void TakeComments(Oid relid, const iceberg::TableDesign& design) {
  const auto comment = [&](AttrNumber attnum, const std::string& text) {
    if (!text.empty()) Pg(CreateComments, relid, RelationRelationId, int32{attnum}, ToServerText(text));
  };
  comment(0, PropertyOf(design, iceberg::kCommentProperty));
  for (const iceberg::Field& field : design.schema) {
    if (const AttrNumber attnum = Pg(get_attnum, relid, ToServerText(field.name)); attnum > 0)
      comment(attnum, field.doc);
  }
  Pg(CommandCounterIncrement);
}

}  // namespace

ExistingTable* FindExistingTable(Oid schema, const char* name) {
  StatementContext* statement = FindStatement([&](const StatementContext& one) {
    return one.existing && one.existing->schema == schema && one.existing->name == ToUtf8(name);
  });
  return statement != nullptr ? &*statement->existing : nullptr;
}

ExistingTable* FindExistingTable(Node* statement) {
  const auto* create = FIRN_AS(CreateStmt, statement);
  if (create == nullptr ||
      FindStatement([](const StatementContext& one) { return one.existing.has_value(); }) == nullptr)
    return nullptr;
  return FindExistingTable(Pg(RangeVarGetCreationNamespace, create->relation), create->relation->relname);
}

bool GivesColumns(const CreateStmt* statement) {
  return statement->tableElts != NIL || statement->inhRelations != NIL || statement->ofTypename != nullptr;
}

void CompleteStatement(CreateStmt* statement, ExistingTable& existing) {
  const iceberg::TableDesign& design = existing.table.design;
  if (!GivesColumns(statement)) {
    statement->tableElts = ColumnsFor(design.schema, {existing.schema, statement->relation->relname});
  } else {
    existing.has_given_design = true;
  }
  const auto usual = OptionsOf(TableOptions::Parse({}).design);
  OptionList theirs;
  for (const auto& [name, value] : OptionsOf(design)) {
    if (FindDefElem(statement->options, name) != nullptr) {
      existing.has_given_design = true;
    } else if (!value.empty() && value != usual.at(name)) {
      theirs.Set(name, value);
    }
  }
  statement->options = Pg(list_concat, statement->options, theirs.ToDefinitions());
}

void RegisterExistingTable(Relation relation, const TableLayout& layout, const ExistingTable& existing) {
  const protocol::DescribedTable& table = existing.table;
  TakeComments(layout.relid, table.design);
  Definition definition{table.uuid, table.version.folder, existing.owner, DesignOf(relation, layout).schema};
  if (const auto misfit = TakeIds(definition, layout.codecs, table.design)) {
    if (existing.has_given_design) {
      throw Error(
          sqlstate::kDatatypeMismatch,
          "the columns of " + TableName(layout.relid) + " differ from the Iceberg table's in " + Quoted(*misfit),
          "Each of its columns must be given, with a type that is stored as the one that it has.",
          "With an empty list of columns, they are taken from the table.");
    }
    throw Error(sqlstate::kFeatureNotSupported, "a table of pg_firn's cannot have field " + Quoted(*misfit),
                "It can have no list of lists, no required member or element, and no name of more than 63 bytes.",
                "A foreign table can read such a table.");
  }
  RegisterTable(layout.relid, definition, table.version);
  if (layout.options.is_remote()) NoteRemoteTable(layout.relid, table);
}

void FinishExistingTable(const ExistingTable& existing) {
  const Oid relid = Pg(get_relname_relid, ToServerText(existing.name), existing.schema);
  SyncIfChanged(relid);
  const OpenRelation table(relid, NoLock);
  const std::string& version = existing.table.version.metadata_location;
  if (IsRemote(relid)) {
    // Its rows are not checked, since other engines' next commit would not be either.
    RemoteStateOf(relid).is_kept = RemoteStateOf(relid).is_followed = true;
  } else if (LastSequence(version)) {
    CheckBreaksNoForeignKey(table.get(), "register", /*adds_rows=*/true, /*removes_rows=*/false);
    if (ChecksOutsideRows()) {
      CheckNewRows(table.get(), version, "");
      CheckNewBranchRows(table.get(), version, "");
    }
    CheckKeys(table.get(), {});
    for (const TableRef& ref : RefsOf(version)) {
      if (ref.is_branch) CheckKeys(table.get(), {ref.name});
    }
  }
  if (existing.has_given_design) MarkChanged(relid, TableChange::kProperties);
}

}  // namespace firn
