#include "postgres/ddl/materialized_views.h"

#include "common/text.h"
#include "postgres/pg/pg_class.h"
#include "postgres/pg/support.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/statement_context.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "catalog/toasting.h"
}

namespace firn {

bool FillsMaterializedView(const Node* statement) {
  const auto* refresh = FIRN_AS(RefreshMatViewStmt, statement);
  const auto* create = FIRN_AS(CreateTableAsStmt, statement);
  return (refresh != nullptr && !refresh->concurrent) || (create != nullptr && create->objtype == OBJECT_MATVIEW);
}

bool ComparesMaterializedView(const Node* statement) {
  const auto* refresh = FIRN_AS(RefreshMatViewStmt, statement);
  return refresh != nullptr && refresh->concurrent;
}

void StoreInHeap(Oid new_rows) {
  Pg(CommandCounterIncrement);
  SetPgClassColumn(new_rows, Anum_pg_class_relam, ObjectIdGetDatum(HEAP_TABLE_AM_OID));
  SetPgClassColumn(new_rows, Anum_pg_class_relfrozenxid, TransactionIdGetDatum(RecentXmin));
  SetPgClassColumn(new_rows, Anum_pg_class_relminmxid, MultiXactIdGetDatum(Pg(GetOldestMultiXactId)));
  Pg(NewRelationCreateToastTable, new_rows, Datum{0});
}

bool BeginViewRefresh(Oid relid) {
  if (!CurrentStatement().fills_view) return false;
  const SharedLayout layout = LayoutOf(relid);
  if (!layout->branch.empty() || !layout->missing_branch.empty()) {
    throw Error(sqlstate::kNotInPrerequisiteState,
                "cannot fill materialized view " + TableName(layout->relid) + " while firn.branch is set",
                "PostgreSQL records whether it is populated for all branches at once.", "RESET firn.branch.");
  }
  CurrentStatement().view_to_fill = relid;
  PendingForWrite(*layout).Truncate(Pg(GetCurrentCommandId, true));
  return true;
}

void CheckViewsAreReadable(const PlannedStmt* statement) {
  for (const RangeTblEntry* entry : Each<RangeTblEntry>(statement->rtable)) {
    if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_MATVIEW || !IsIceberg(entry->relid)) continue;
    if (IsRulePlaceholder(entry)) continue;
    const OpenRelation view(entry->relid, AccessShareLock);
    const std::string name = "materialized view " + Quoted(NameOf(view.get()));
    // PostgreSQL checks this when it starts a scan node, and a query that is pushed down has no such node.
    if (!RelationIsPopulated(view.get())) {
      throw Error(sqlstate::kNotInPrerequisiteState, name + " has not been populated", {},
                  "Use the REFRESH MATERIALIZED VIEW command.");
    }
    if (FindStatement([&](const auto& statement) { return statement.view_to_fill == entry->relid; }) != nullptr) {
      throw Error(sqlstate::kFeatureNotSupported, "cannot read Iceberg " + name + " during its own refresh", {},
                  "Store the view USING heap.");
    }
  }
}

void CheckNotMaterializedView(Oid relid) {
  if (Pg(get_rel_relkind, relid) != RELKIND_MATVIEW) return;
  throw Error(sqlstate::kWrongObjectType, "cannot change materialized view " + Quoted(NameOf(relid)), {},
              "Use REFRESH MATERIALIZED VIEW.");
}

}  // namespace firn
