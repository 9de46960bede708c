#include "postgres/ddl/create_table.h"

#include <utility>
#include "common/text.h"
#include "postgres/ddl/remote_tables.h"
#include "postgres/ddl/sync.h"
#include "postgres/pg/pg_class.h"
#include "postgres/pg/privileges.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/options.h"
#include "postgres/types/codec.h"

namespace firn {
namespace {

CreateTableAsStmt* AsCreateTableAs(Node* statement) {
  if (const auto* explain = FIRN_AS(ExplainStmt, statement)) {
    const auto* query = FIRN_AS(Query, explain->query);
    statement = query != nullptr ? query->utilityStmt : nullptr;
  }
  return FIRN_AS(CreateTableAsStmt, statement);
}

bool ResolvesToIceberg(const char* access_method, const RangeVar* partitioned_parent) {
  return IsIcebergAccessMethod(Pg([&] {
    if (access_method != nullptr) return get_table_am_oid(access_method, true);
    const Oid parent = partitioned_parent != nullptr ? RangeVarGetRelid(partitioned_parent, NoLock, true) : InvalidOid;
    const Oid inherited = OidIsValid(parent) ? get_rel_relam(parent) : InvalidOid;
    return OidIsValid(inherited) ? inherited : get_table_am_oid(default_table_access_method, true);
  }));
}

List* TargetsOf(const CreateTableAsStmt* statement) {
  const auto* query = reinterpret_cast<Query*>(statement->query);
  const auto* execute = FIRN_AS(ExecuteStmt, query->utilityStmt);
  if (execute == nullptr) return query->targetList;
  return Pg([&] { return FetchPreparedStatementTargetList(FetchPreparedStatement(execute->name, true)); });
}

// The query's computed columns of type numeric with no typmod. A quotient or an average has more decimals than such a
// column can store in Iceberg, so these get a typmod that rounds them.
std::vector<AttrNumber> ComputedNumerics(const CreateTableAsStmt* statement) {
  std::vector<AttrNumber> attnums;
  for (const TargetEntry* target : Each<TargetEntry>(TargetsOf(statement))) {
    const bool is_stored = OidIsValid(target->resorigtbl) && Pg(get_rel_relkind, target->resorigtbl) != RELKIND_VIEW;
    if (!target->resjunk && !is_stored && Pg(exprType, AsNode(target->expr)) == NUMERICOID &&
        Pg(exprTypmod, AsNode(target->expr)) < 0) {
      attnums.push_back(target->resno);
    }
  }
  return attnums;
}

void RoundComputedNumerics(Oid relid, const std::vector<AttrNumber>& attnums) {
  for (const AttrNumber attnum : attnums) {
    SetColumnTypmod(relid, attnum, NumericTypmod(iceberg::kMaxDecimalPrecision, kUnconstrainedNumericScale));
    Notice("column " + Quoted(ToUtf8(Pg(get_attname, relid, attnum, false))) + " is stored as numeric(38,9)",
           "Its values are rounded to nine places. Cast it in the query to choose another precision.");
  }
}

}  // namespace

bool CreatesIcebergTable(Node* statement) {
  if (const auto* create = FIRN_AS(CreateStmt, statement)) {
    const auto* parent =
        create->partbound != nullptr ? static_cast<RangeVar*>(linitial(create->inhRelations)) : nullptr;
    return create->partspec == nullptr && ResolvesToIceberg(create->accessMethod, parent);
  }
  const CreateTableAsStmt* create = AsCreateTableAs(statement);
  return create != nullptr && ResolvesToIceberg(create->into->accessMethod, nullptr);
}

bool KeepTemporaryTableInHeap(Node* statement) {
  CreateTableAsStmt* with_query = AsCreateTableAs(statement);
  auto* plain = reinterpret_cast<CreateStmt*>(statement);
  char*& method = with_query != nullptr ? with_query->into->accessMethod : plain->accessMethod;
  const RangeVar* name = with_query != nullptr ? with_query->into->rel : plain->relation;
  if (method != nullptr || name->relpersistence != RELPERSISTENCE_TEMP) return false;
  method = Pg(pstrdup, "heap");
  return true;
}

TableCreation PrepareCreation(Node* statement) {
  CreateTableAsStmt* with_query = AsCreateTableAs(statement);
  List*& options =
      with_query != nullptr ? with_query->into->options : reinterpret_cast<CreateStmt*>(statement)->options;
  // Those of the write buffer's TOAST table are left to PostgreSQL.
  List* ours = NIL;
  for (DefElem* option : Each<DefElem>(std::exchange(options, NIL))) {
    List*& list = IsToastOption(option) ? options : ours;
    list = Pg(lappend, list, option);
  }
  TableCreation creation{.options = OptionList::From(ours), .has_query = with_query != nullptr};
  if (with_query == nullptr || with_query->objtype != OBJECT_MATVIEW) {
    AddRemoteOptions(creation.options, with_query != nullptr ? with_query->into->rel
                                                             : reinterpret_cast<CreateStmt*>(statement)->relation);
    AddDefaultOptions(creation.options);
  } else if (creation.options.Find(kCatalogOption) != nullptr) {
    throw Error(sqlstate::kFeatureNotSupported, "a materialized view cannot be in a REST catalog", {},
                "Use CREATE TABLE ... AS.");
  }
  if (const auto location = TableOptions::Parse(creation.options).location) CheckMayWrite(*location);
  CheckHeapOptions(creation.options);
  if (creation.has_query) creation.computed_numerics = ComputedNumerics(with_query);
  return creation;
}

void OnIcebergTableCreated(Oid relid) {
  MarkChanged(relid, TableChange::kRelation);
  TableCreation* creation = CurrentCreation();
  if (creation == nullptr) return;
  Pg(CommandCounterIncrement);
  if (!creation->options.items().empty()) creation->options.Store(relid);
  DependOnCatalog(relid, creation->options);
  if (!creation->has_query) return;
  // CREATE TABLE AS runs its query next, maybe in parallel mode, where no catalog can change. So register the table
  // now. Its definition is complete, since that statement adds no constraints.
  creation->table_to_fill = relid;
  RoundComputedNumerics(relid, creation->computed_numerics);
  SyncIfChanged(relid);
}

}  // namespace firn
