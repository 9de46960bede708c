#include "postgres/ddl/alter_table.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/ddl/privileges.h"
#include "postgres/ddl/promotion.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/ddl/sync.h"
#include "postgres/table/access_method.h"
#include "postgres/table/options.h"

namespace firn {
namespace {

TableAlteration* current_alteration = nullptr;

bool ChangesOptions(const AlterTableCmd* command) {
  return command->subtype == AT_SetRelOptions || command->subtype == AT_ResetRelOptions ||
         command->subtype == AT_GenericOptions;
}

bool NeedsALook(const AlterTableCmd* command) {
  return ChangesOptions(command) || command->subtype == AT_AlterColumnType || command->subtype == AT_SetAccessMethod;
}

// True in doubt.
bool MayCheckRows(const AlterTableCmd* command) {
  if (ChangesOptions(command) || command->subtype == AT_DropColumn || command->subtype == AT_ColumnDefault)
    return false;
  if (command->subtype != AT_AddColumn && command->subtype != AT_AlterColumnType) return true;
  // What holds for one row's default holds for all.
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
  change->defaction == DEFELEM_DROP ? options.Remove(name) : options.Set(change);
}

void ApplyOptions(OptionList& options, const AlterTableCmd* command) {
  List* changes = reinterpret_cast<List*>(command->def);
  if (command->subtype == AT_SetRelOptions) OptionList::From(changes);  // Refuses a name given twice.
  for (DefElem* change : Each<DefElem>(changes)) {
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

}  // namespace

TableAlteration* TableAlteration::Current() { return current_alteration; }

TableAlteration::TableAlteration(Node* statement, const std::function<Node*()>& editable) : outer_(current_alteration) {
  auto* alter = reinterpret_cast<AlterTableStmt*>(statement);
  for (const AlterTableCmd* command : Each<AlterTableCmd>(alter->cmds)) {
    checks_rows_ |= MayCheckRows(command);
    recomputes_column_ |= command->subtype == AT_SetExpression;
  }
  if ((alter->objtype == OBJECT_TABLE || alter->objtype == OBJECT_MATVIEW) && !XactReadOnly &&
      std::ranges::any_of(Each<AlterTableCmd>(alter->cmds), NeedsALook)) {
    Prepare(alter, editable);
  }
  current_alteration = this;
}

TableAlteration::~TableAlteration() {
  current_alteration = outer_;
  if (outer_ == nullptr) ForgetRewrites();
}

void TableAlteration::Prepare(AlterTableStmt* statement, const std::function<Node*()>& editable) {
  // The same lock and permission check as PostgreSQL is about to make. Options of ours need the strongest lock,
  // so that no transaction holds rows written under the old ones.
  const bool looks_ours = NamesIcebergTable(statement->relation);
  const LOCKMODE lock = looks_ours ? AccessExclusiveLock : Pg(AlterTableGetLockLevel, statement->cmds);
  relid_ = Pg(AlterTableLookupRelation, statement, lock);
  if (!OidIsValid(relid_)) return;

  const bool is_iceberg = IsIceberg(relid_);
  bool will_be_iceberg = is_iceberg;
  for (const AlterTableCmd* command : Each<AlterTableCmd>(statement->cmds)) {
    if (command->subtype != AT_SetAccessMethod || Pg(get_rel_relkind, relid_) == RELKIND_PARTITIONED_TABLE) continue;
    const char* method = command->name != nullptr ? command->name : default_table_access_method;
    will_be_iceberg = IsIcebergAccessMethod(Pg(get_table_am_oid, method, false));
  }
  for (const AlterTableCmd* command : Each<AlterTableCmd>(statement->cmds)) {
    if (command->subtype != AT_AlterColumnType) continue;
    for (const Oid table : EachOid(Pg(find_all_inheritors, relid_, lock, static_cast<List**>(nullptr)))) {
      if (!IsIceberg(table) || (table == relid_ && !will_be_iceberg)) continue;
      checks_rows_ |= CheckPromotion(table, command);
    }
  }

  const bool sets_options = std::ranges::any_of(Each<AlterTableCmd>(statement->cmds), ChangesOptions);
  if (will_be_iceberg && (sets_options || !is_iceberg)) {
    TakeOptions(reinterpret_cast<AlterTableStmt*>(editable()), !is_iceberg);
  } else if (is_iceberg && !will_be_iceberg) {
    OptionList options = OptionList::Of(relid_);
    KeepHeapOptions(options);
    options.Store(relid_);
  }
}

void TableAlteration::TakeOptions(AlterTableStmt* statement, bool converts) {
  OptionList before = OptionList::Of(relid_);
  KeepIcebergOptions(before);
  OptionList& after = options_.emplace(before);
  List* others = NIL;
  for (AlterTableCmd* command : Each<AlterTableCmd>(statement->cmds)) {
    if (ChangesOptions(command)) {
      ApplyOptions(after, command);
    } else {
      others = Pg(lappend, others, command);
    }
  }
  statement->cmds = others;

  const auto location = TableOptions::Parse(after).location;
  if (location == TableOptions::Parse(before).location) return;
  if (converts) return CheckMayWrite(location.value_or(""));
  throw Error(sqlstate::kFeatureNotSupported, "cannot change the location of an Iceberg table", {},
              "Create a table at the new location, and copy the rows with INSERT ... SELECT.");
}

void TableAlteration::StoreOptions() {
  if (!options_) return;
  options_->Store(relid_);
  options_.reset();
  Touch(relid_, Touched::kProperties);
}

void TableAlteration::Finish() {
  StoreOptions();
  current_alteration = outer_;
  if (outer_ == nullptr) FinishRewrites();
}

}  // namespace firn
