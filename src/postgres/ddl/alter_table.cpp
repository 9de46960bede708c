#include "postgres/ddl/alter_table.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/ddl/file_rewrite.h"
#include "postgres/ddl/indexes.h"
#include "postgres/ddl/promotion.h"
#include "postgres/ddl/remote_tables.h"
#include "postgres/ddl/sync.h"
#include "postgres/pg/privileges.h"
#include "postgres/replication/publications.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/options.h"
#include "postgres/transaction/emptying.h"

namespace firn {
namespace {

bool ChangesOptions(const AlterTableCmd* command) {
  return command->subtype == AT_SetRelOptions || command->subtype == AT_ResetRelOptions ||
         command->subtype == AT_GenericOptions;
}

bool NeedsPreparation(const AlterTableCmd* command) {
  return ChangesOptions(command) || command->subtype == AT_AlterColumnType || command->subtype == AT_SetExpression ||
         command->subtype == AT_SetAccessMethod;
}

// Whether PostgreSQL may have to check every existing row for this subcommand. True if in doubt.
bool MayCheckRows(const AlterTableCmd* command) {
  if (ChangesOptions(command) || command->subtype == AT_DropColumn || command->subtype == AT_ColumnDefault)
    return false;
  if (command->subtype != AT_AddColumn && command->subtype != AT_AlterColumnType) return true;
  // A new column has the same value in every existing row, so one row is enough to check NOT NULL.
  return std::ranges::any_of(Each<Constraint>(reinterpret_cast<ColumnDef*>(command->def)->constraints),
                             [](const Constraint* constraint) {
                               return constraint->contype != CONSTR_NULL && constraint->contype != CONSTR_NOTNULL &&
                                      constraint->contype != CONSTR_DEFAULT;
                             });
}

// pg_lake's OPTIONS (ADD | SET | DROP ...) has the errors of a foreign table's options.
void ApplyGenericOption(OptionList& options, DefElem* change) {
  const std::string name = ToUtf8(change->defname);
  const bool adds = change->defaction == DEFELEM_ADD || change->defaction == DEFELEM_UNSPEC;
  if (adds && options.Find(name) != nullptr) {
    throw Error(sqlstate::kDuplicateObject, "option " + Quoted(name) + " provided more than once", {},
                "Use SET to change an option that is set.");
  }
  if (!adds && options.Find(name) == nullptr) {
    throw Error(sqlstate::kUndefinedObject, "option " + Quoted(name) + " not found", {},
                "Use ADD for an option that is not set.");
  }
  if (change->defaction == DEFELEM_DROP) {
    options.Remove(name);
  } else {
    options.Set(change);
  }
}

// For the write buffer's TOAST table. As on heap, it is ignored if there is none.
void ApplyToastOption(Oid relid, DefElem* change, bool resets) {
  const OpenRelation toast(OpenRelation(relid, NoLock)->rd_rel->reltoastrelid, ShareUpdateExclusiveLock);
  if (!toast) return;
  OptionList options = OptionList::Of(RelationGetRelid(toast.get()));
  if (resets) {
    options.Remove(ToUtf8(change->defname));
  } else {
    options.Set(Pg(makeDefElem, change->defname, change->arg, -1));
  }
  CheckAsPostgresWould(options, RELKIND_TOASTVALUE);
  options.Store(RelationGetRelid(toast.get()));
}

void ApplyOptions(Oid relid, OptionList& options, const AlterTableCmd* command) {
  List* changes = reinterpret_cast<List*>(command->def);
  if (command->subtype == AT_SetRelOptions) OptionList::From(changes);  // Refuses a name given twice.
  for (DefElem* change : Each<DefElem>(changes)) {
    if (IsToastOption(change)) {
      ApplyToastOption(relid, change, command->subtype == AT_ResetRelOptions);
      continue;
    }
    CheckOptionName(ToUtf8(change->defname));
    if (command->subtype == AT_GenericOptions) {
      ApplyGenericOption(options, change);
    } else if (command->subtype == AT_SetRelOptions) {
      options.Set(change);
    } else if (change->arg == nullptr) {
      options.Remove(ToUtf8(change->defname));
    } else {
      throw Error(sqlstate::kSyntaxError, "RESET must not include values for parameters");
    }
  }
}

void CheckKeepsTiering(const TableOptions& before, const TableOptions& after) {
  if (before.is_tiered() == after.is_tiered()) return;
  throw Error(sqlstate::kFeatureNotSupported, "ALTER TABLE cannot add or remove the option time_column",
              "It marks a table that is tiered in place.", "Use firn.add_archive_policy, or CALL firn.restore_table.");
}

void CheckNeedsNoBuffer(Oid relid) {
  if (const auto publication = FindPublicationOf(relid)) {
    throw Error(sqlstate::kNotInPrerequisiteState, "cannot turn off the write buffer of table " + TableName(relid),
                "Publication " + Quoted(*publication) + " needs the buffer.",
                "Take the table out of the publication first.");
  }
  if (!NeedsBuffer(OpenRelation(relid, NoLock).get())) return;
  throw Error(sqlstate::kNotInPrerequisiteState, "cannot turn off the write buffer of table " + TableName(relid),
              "Its keys need the buffer.", "Drop its unique indexes and its primary, unique and foreign keys first.");
}

// Its rows reach the files when the transaction commits.
void DropBuffer(Oid relid) {
  const OpenRelation table(relid, NoLock);
  Pg(CheckTableNotInUse, table.get(), "ALTER TABLE");
  GiveUpBuffer(table.get(), RelationGetDescr(table.get()));
  ReplaceHeap(table.get());
  Pg(CommandCounterIncrement);
}

void TakeOptions(TableAlteration& alteration, AlterTableStmt* statement, bool converts) {
  OptionList before = OptionList::Of(alteration.relid);
  KeepIcebergOptions(before);
  OptionList& after = alteration.options.emplace(before);
  List* others = NIL;
  for (AlterTableCmd* command : Each<AlterTableCmd>(statement->cmds)) {
    if (ChangesOptions(command)) {
      ApplyOptions(alteration.relid, after, command);
    } else {
      others = Pg(lappend, others, command);
    }
  }
  statement->cmds = others;
  if (converts && Pg(get_rel_relkind, alteration.relid) == RELKIND_RELATION) AddDefaultOptions(after);
  CheckKeepsCatalog(before, after);
  if (before.Get(kCatalogOption) != after.Get(kCatalogOption)) DependOnCatalog(alteration.relid, after);
  CheckKeepsTiering(TableOptions::Parse(before), TableOptions::Parse(after));
  if (TableOptions::Parse(before).write_buffer && !TableOptions::Parse(after).write_buffer) {
    CheckNeedsNoBuffer(alteration.relid);
    DropBuffer(alteration.relid);
  }

  const auto location = TableOptions::Parse(after).location;
  CheckHeapOptions(after);
  if (location == TableOptions::Parse(before).location) return;
  if (converts) {
    CheckMayWrite(location.value_or(""));
    return;
  }
  throw Error(sqlstate::kFeatureNotSupported, "cannot change the location of an Iceberg table", {},
              "Create a table at the new location, and copy the rows with INSERT ... SELECT.");
}

// Returns whether the command changes the column's stored values.
bool NoteColumnChange(TableAlteration& alteration, Oid table, const AlterTableCmd* command) {
  const AttrNumber attnum = Pg(get_attnum, table, command->name);
  if (command->subtype == AT_SetExpression) {
    if (!LayoutOf(table)->Find(attnum) || !MayRewriteFiles(table)) return false;
  } else if (const TypeChange change = CheckTypeChange(table, command); change != TypeChange::kChangesValues) {
    alteration.checks_rows |= change == TypeChange::kChecksValues;
    return false;
  }
  alteration.changed_columns[table].insert(attnum);
  return true;
}

void CheckWasRewritten(Oid relid) {
  if (FindRewrite(relid) != nullptr) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot make this change to a generated column of Iceberg table " + TableName(relid),
              "PostgreSQL has not computed its values again.", "Drop the column, and add it with the new type.");
}

void CheckCommands(TableAlteration& alteration, AlterTableStmt* statement, const std::function<Node*()>& editable) {
  // The same lock and permission check as PostgreSQL is about to make, except that an Iceberg table always gets
  // AccessExclusiveLock: when its options change, no open transaction may have rows written under the old ones.
  const bool looks_ours = NamesIcebergTable(statement->relation);
  const LOCKMODE lock = looks_ours ? AccessExclusiveLock : Pg(AlterTableGetLockLevel, statement->cmds);
  const Oid relid = Pg(AlterTableLookupRelation, statement, lock);
  alteration.relid = relid;
  if (!OidIsValid(relid)) return;

  const bool is_iceberg = IsIceberg(relid);
  bool will_be_iceberg = is_iceberg;
  for (const AlterTableCmd* command : Each<AlterTableCmd>(statement->cmds)) {
    if (command->subtype != AT_SetAccessMethod || Pg(get_rel_relkind, relid) == RELKIND_PARTITIONED_TABLE) continue;
    const char* method = command->name != nullptr ? command->name : default_table_access_method;
    will_be_iceberg = IsIcebergAccessMethod(Pg(get_table_am_oid, method, false));
  }
  for (int i = 0; i < list_length(statement->cmds); ++i) {
    const auto* command = static_cast<AlterTableCmd*>(list_nth(statement->cmds, i));
    if (command->subtype != AT_AlterColumnType && command->subtype != AT_SetExpression) continue;
    bool must_rewrite = false;
    for (const Oid table : EachOid(Pg(find_all_inheritors, relid, lock, static_cast<List**>(nullptr)))) {
      if (IsIceberg(table) && (table != relid || will_be_iceberg))
        must_rewrite |= NoteColumnChange(alteration, table, command);
    }
    // A generated column takes no USING.
    if (must_rewrite && Pg(get_attgenerated, relid, Pg(get_attnum, relid, command->name)) == 0)
      ForceRewrite(static_cast<AlterTableCmd*>(list_nth(reinterpret_cast<AlterTableStmt*>(editable())->cmds, i)));
  }

  const bool sets_options = std::ranges::any_of(Each<AlterTableCmd>(statement->cmds), ChangesOptions);
  if (will_be_iceberg && (sets_options || !is_iceberg)) {
    TakeOptions(alteration, reinterpret_cast<AlterTableStmt*>(editable()), !is_iceberg);
  } else if (is_iceberg && !will_be_iceberg) {
    CheckKeepsCatalog(OptionList::Of(relid), {});
    OptionList& options = alteration.options.emplace(OptionList::Of(relid));
    KeepHeapOptions(options);
    // The rewrite reads a tiered table's heap, for which that needs its options until the end.
    if (IsTiered(relid)) return;
    if (WantsBuffer(relid)) DropBuffer(relid);
    StoreOptions(alteration);
  }
}

}  // namespace

TableAlteration PrepareAlteration(Node* statement, const std::function<Node*()>& editable) {
  TableAlteration alteration;
  auto* alter = reinterpret_cast<AlterTableStmt*>(statement);
  for (const AlterTableCmd* command : Each<AlterTableCmd>(alter->cmds)) {
    alteration.checks_rows |= MayCheckRows(command);
    alteration.recomputes_column |= command->subtype == AT_SetExpression;
    alteration.adds_column |= command->subtype == AT_AddColumn;
  }
  if ((alter->objtype == OBJECT_TABLE || alter->objtype == OBJECT_MATVIEW) && !XactReadOnly &&
      std::ranges::any_of(Each<AlterTableCmd>(alter->cmds), NeedsPreparation)) {
    CheckCommands(alteration, alter, editable);
  }
  return alteration;
}

void StoreOptions(TableAlteration& alteration) {
  if (!alteration.options) return;
  alteration.options->Store(alteration.relid);
  alteration.options.reset();
  MarkChanged(alteration.relid, TableChange::kProperties);
}

void FinishAlteration(StatementContext& statement, const Node* finished) {
  TableAlteration& alteration = statement.alteration.value();
  StoreOptions(alteration);
  for (const auto& [relid, columns] : alteration.changed_columns) CheckWasRewritten(relid);
  if (alteration.adds_column && HasUnsyncedTables()) {
    Pg(CommandCounterIncrement);
    const Oid root = FindRelation(reinterpret_cast<const AlterTableStmt*>(finished)->relation);
    for (const Oid relid : EachOid(Pg(find_all_inheritors, root, NoLock, static_cast<List**>(nullptr)))) {
      if (IsIceberg(relid) && FindRewrite(relid) == nullptr) FillNewColumns(relid);
    }
  }
  statement.alteration.reset();
  // Only `rewrites` knows the initial defaults of the rewritten tables, so write their metadata before clearing it.
  for (const auto& [relid, rewrite] : statement.rewrites) {
    MarkChanged(relid, TableChange::kRelation);
    SyncIfChanged(relid);
  }
  statement.rewrites.clear();
}

}  // namespace firn
