#include "postgres/planner/time_travel.h"

#include "common/text.h"
#include "postgres/pg/sql.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/planner/own_functions.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/options.h"

extern "C" {
#include "access/tsmapi.h"
#include "catalog/pg_constraint.h"
#include "rewrite/rewriteManip.h"
}

namespace firn {
namespace {

FuncExpr* AsOfCall(const RangeTblEntry* entry) {
  if (entry->rtekind != RTE_FUNCTION || entry->funcordinality || list_length(entry->functions) != 1) return nullptr;
  auto* call = FIRN_AS(FuncExpr, static_cast<RangeTblFunction*>(linitial(entry->functions))->funcexpr);
  return call != nullptr && IsFirnFunction(call->funcid, "as_of") ? call : nullptr;
}

// A SELECT of all columns. A NULL stands for each dropped one, so that the columns keep their attribute numbers.
Query* ReadTable(Oid relid) {
  const OpenRelation table(relid, NoLock);
  std::vector<std::string> columns;
  for (int i = 0; i < table->rd_att->natts; ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(table->rd_att, i);
    columns.push_back(attribute.attisdropped ? "CAST(NULL AS int)" : SqlIdentifier(NameOf(attribute)));
  }
  RawStmt* raw = ParseSql("SELECT " + Join(columns, ", ") + " FROM ONLY " + QualifiedName(table.get()));
  return Pg([&] {
    return static_cast<Query*>(linitial(pg_analyze_and_rewrite_fixedparams(raw, "firn.as_of", nullptr, 0, nullptr)));
  });
}

void Expand(RangeTblEntry* entry, FuncExpr* call) {
  const Oid relid = Pg(get_typ_typrelid, call->funcresulttype);
  if (!OidIsValid(relid)) {
    throw Error(sqlstate::kWrongObjectType, "the first argument of firn.as_of must have a table's type", {},
                "Write it as NULL::table_name.");
  }
  LockIcebergTable(relid, AccessShareLock);
  CheckNotTiered(relid, "read the history of");
  Query* query = ReadTable(relid);
  const Oid suffix = FindFirnFunction("version_suffix", {TEXTOID, INT8OID, TIMESTAMPTZOID});
  const Oid handler = FindFirnFunction("version_handler", {INTERNALOID});
  Pg([&] {
    HeapTuple function = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(call->funcid));
    List* arguments = list_copy_tail(expand_function_arguments(call->args, false, call->funcresulttype, function), 1);
    IncrementVarSublevelsUp(AsNode(arguments), 1, 0);
    auto* clause = makeNode(TableSampleClause);
    clause->tsmhandler = handler;
    clause->args = lappend(NIL, makeFuncExpr(suffix, TEXTOID, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
    rt_fetch(1, query->rtable)->tablesample = clause;
    query->hasSubLinks |= checkExprHasSubLink(AsNode(arguments));
  });
  Oid key = InvalidOid;
  entry->rtekind = RTE_SUBQUERY;
  entry->subquery = query;
  // Old rows may break today's primary key, which the planner must not see through the subquery.
  entry->security_barrier = kGroupByTrustsPrimaryKey && Pg(get_primary_key_attnos, relid, false, &key) != nullptr;
  entry->functions = NIL;
}

}  // namespace

bool ExpandTimeTravel(RangeTblEntry* entry) {
  FuncExpr* call = AsOfCall(entry);
  if (call != nullptr) Expand(entry, call);
  return call != nullptr;
}

PlannedStmt* PlanWithTimeTravel(const std::function<PlannedStmt*()>& plan) {
  const int setting = std::exchange(constraint_exclusion, CONSTRAINT_EXCLUSION_OFF);
  const AtExit restore([&] { constraint_exclusion = setting; });
  PlannedStmt* planned = Pg([&] { return plan(); });
  // Row security was applied here, after the plan cache looked at the query, so the cache would not know to plan again
  // for another role.
  planned->dependsOnRole = true;
  return planned;
}

Expr* TimeTravelVersionOf(const RangeTblEntry* table) {
  if (table->tablesample == nullptr) return nullptr;
  if (!IsFirnFunction(table->tablesample->tsmhandler, "version_handler")) RefuseTableSample();
  return static_cast<Expr*>(linitial(table->tablesample->args));
}

}  // namespace firn

extern "C" {
// The tsmhandler of the TABLESAMPLE clause that carries a version. The planner only asks it for a size estimate. SQL
// does not know it as a sampling method, so a user's TABLESAMPLE cannot name it.
PG_FUNCTION_INFO_V1(firn_version_handler);
Datum firn_version_handler(FunctionCallInfo /*call*/) {
  auto* routine = makeNode(TsmRoutine);
  routine->repeatable_across_queries = routine->repeatable_across_scans = true;
  routine->SampleScanGetSampleSize = [](PlannerInfo*, RelOptInfo* rel, List*, BlockNumber* pages, double* tuples) {
    *pages = rel->pages;
    *tuples = rel->tuples;
  };
  return PointerGetDatum(routine);
}
}
