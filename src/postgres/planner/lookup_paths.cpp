#include "postgres/planner/lookup_paths.h"

#include <algorithm>
#include <set>

#include "postgres/keys/index_key.h"
#include "postgres/pg/versions/results.h"

extern "C" {
#include "catalog/pg_statistic.h"
}

namespace firn {
namespace {

// One unit of cost is about 5 microseconds, as for a scan.
constexpr Cost kLookupRequestCost = 10;
constexpr Cost kPageDecodeCost = 4;
constexpr double kRowsPerPage = 2048;
constexpr double kRowsPerSearchedGroup = 30'720;
// Beyond this DuckDB is as quick, and can take over the work above the scan too.
constexpr double kMostLookedUpRows = 2000;

// The clauses of an index path that narrow the search in files.
struct UsableClauses {
  List* clauses = NIL;
  std::set<int> equal_columns;  // Of the index. Each is compared with one value.
  int first_column = INDEX_MAX_KEYS;
  bool has_range = false;
  double probes = 1;  // How many combinations of values its IN lists make.
};

bool OrdersAsStored(const IndexOptInfo& index, int column) {
  const Oid type = index.opcintype[column];
  if (type == TEXTOID) return GetDatabaseEncoding() == PG_UTF8 && OrdersByBytes(index.indexcollations[column]);
  return Pg(get_typtype, type) == TYPTYPE_BASE && ComparesAsStored(Codec::For(type, -1, CurrentMemoryContext).storage);
}

UsableClauses FindUsableClauses(PlannerInfo* root, const IndexPath& path, const IndexKey& key) {
  UsableClauses usable;
  const IndexOptInfo& index = *path.indexinfo;
  List* by_hash = NIL;
  for (const IndexClause* clause : Each<IndexClause>(path.indexclauses)) {
    const int column = clause->indexcol;
    Expr* condition = clause->rinfo->clause;
    const auto* comparison = FIRN_AS(OpExpr, condition);
    const auto* list = FIRN_AS(ScalarArrayOpExpr, condition);
    const auto* null_test = FIRN_AS(NullTest, condition);
    if (clause->lossy ||
        (comparison == nullptr && list == nullptr && (null_test == nullptr || null_test->nulltesttype != IS_NULL)))
      continue;
    const Oid opno = comparison != nullptr ? comparison->opno : list != nullptr ? list->opno : InvalidOid;
    const bool is_range =
        OidIsValid(opno) && Pg(get_op_opfamily_strategy, opno, index.opfamily[column]) != BTEqualStrategyNumber;
    const bool is_plain = key.columns[column].plain != InvalidAttrNumber;
    if (comparison != nullptr && !is_range && (is_plain || Pg(get_opcode, opno) == key.columns[column].equals)) {
      usable.equal_columns.insert(column);
      by_hash = Pg(lappend, by_hash, clause->rinfo);
    }
    if (!is_plain || (is_range && (list != nullptr || !OrdersAsStored(index, column)))) continue;
    usable.clauses = Pg(lappend, usable.clauses, clause->rinfo);
    usable.first_column = std::min(usable.first_column, column);
    usable.has_range |= is_range;
    if (list != nullptr) usable.probes *= Pg(estimate_array_length, root, static_cast<Node*>(lsecond(list->args)));
  }
  if (key.IsHashed() && usable.equal_columns.size() == key.columns.size()) return {by_hash, usable.equal_columns};
  return usable;
}

// From 0 to 1: how closely the order of the rows follows that of the column. With no statistics, numbers and times are
// taken to rise.
double OrderlinessOf(Oid relid, const IndexOptInfo& index, int column) {
  return Pg([&] {
    const Oid type = index.opcintype[column];
    double correlation = type == UUIDOID || type == TEXTOID || type == BYTEAOID ? 0 : 1;
    HeapTuple statistics =
        SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(relid),
                        Int16GetDatum(static_cast<AttrNumber>(index.indexkeys[column])), BoolGetDatum(false));
    if (statistics == nullptr) return correlation;
    AttStatsSlot slot;
    if (get_attstatsslot(&slot, statistics, STATISTIC_KIND_CORRELATION, InvalidOid, ATTSTATSSLOT_NUMBERS)) {
      correlation = slot.numbers[0];
      free_attstatsslot(&slot);
    }
    ReleaseSysCache(statistics);
    return std::min(std::abs(correlation) * 2, 1.0);  // A few files out of turn lower it much, and do no harm.
  });
}

// In an ordered column the rows lie side by side. In any other, each is in a page of its own, and the key is searched
// in its whole row group, or for a range in all of them.
Cost CostOfFinding(const RelOptInfo& rel, const UsableClauses& usable, double rows, double orderliness) {
  const auto cost = [&](double pages, double searched_rows) {
    pages = std::min(pages, rel.tuples / kRowsPerPage + 1);
    return pages * std::max(list_length(rel.reltarget->exprs), 1) * kPageDecodeCost +
           std::min(searched_rows, rel.tuples) * cpu_tuple_cost * kEngineRowCostShare;
  };
  const double ordered_pages = usable.probes + rows / kRowsPerPage;
  const double scattered_search = usable.has_range ? rel.tuples : std::max(rows, usable.probes) * kRowsPerSearchedGroup;
  return std::lerp(cost(rows, scattered_search), cost(ordered_pages, ordered_pages * kRowsPerPage), orderliness);
}

std::optional<LookupPath> AsLookup(PlannerInfo* root, RelOptInfo* rel, const IndexPath& path, const IndexKey& key) {
  const UsableClauses usable = FindUsableClauses(root, path, key);
  if (usable.clauses == NIL) return std::nullopt;
  const IndexOptInfo& index = *path.indexinfo;
  const bool has_whole_key = key.is_unique && usable.equal_columns.size() == key.columns.size();
  const double rows = has_whole_key ? 1
                                    : Pg(clamp_row_est, rel->tuples * Pg(clauselist_selectivity, root, usable.clauses,
                                                                         static_cast<int>(rel->relid), JOIN_INNER,
                                                                         static_cast<SpecialJoinInfo*>(nullptr)));
  if (rows > kMostLookedUpRows) return std::nullopt;
  const bool is_by_hash = has_whole_key && key.IsHashed();
  const double orderliness =
      is_by_hash ? 1 : OrderlinessOf(planner_rt_fetch(rel->relid, root)->relid, index, usable.first_column);
  const Cost total = kLookupRequestCost + CostOfFinding(*rel, usable, rows, orderliness) +
                     rows * (cpu_tuple_cost + rel->baserestrictcost.per_tuple);

  // Statistics know nothing of the newest rows, so a range of times may be far longer than it seems.
  const bool is_surely_short =
      !usable.has_range || (key.is_unique && key.columns.size() == 1 && list_length(usable.clauses) > 1);
  return LookupPath{{index.indexoid, is_by_hash, is_surely_short ? CostOfEngineScan(*rel) / total : 0},
                    path.path.param_info,
                    kLookupRequestCost,
                    total};
}

}  // namespace

void HideIndexScans(RelOptInfo* rel) {
  for (IndexOptInfo* index : Each<IndexOptInfo>(rel->indexlist)) {
    index->amhasgettuple = index->amhasgetbitmap = false;
    index->sortopfamily = nullptr;
    index->hypothetical = true;  // Or the planner would read its least and greatest entry, for the column's.
  }
}

std::vector<LookupPath> LookupsLike(PlannerInfo* root, RelOptInfo* rel, const std::vector<const IndexPath*>& paths) {
  std::vector<LookupPath> lookups;
  if (paths.empty() || !enable_indexscan) return lookups;
  const auto indexes = IndexesOf(OpenRelation(planner_rt_fetch(rel->relid, root)->relid, NoLock).get());
  for (const IndexPath* path : paths) {
    if (path->indexinfo->relam != BTREE_AM_OID) continue;
    if (const auto lookup = AsLookup(root, rel, *path, indexes->Find(path->indexinfo->indexoid)))
      lookups.push_back(*lookup);
  }
  return lookups;
}

// PostgreSQL matches conditions and joins to each index. Given all at once, it would drop paths by heap's costs.
std::vector<LookupPath> FindLookupPaths(PlannerInfo* root, RelOptInfo* rel) {
  std::vector<LookupPath> lookups;
  rel->pathlist = NIL;
  const bool has_conditions = rel->baserestrictinfo != NIL || rel->joininfo != NIL || rel->has_eclass_joins;
  if (rel->indexlist == NIL || !has_conditions || !enable_indexscan) return lookups;
  const auto indexes = IndexesOf(OpenRelation(planner_rt_fetch(rel->relid, root)->relid, NoLock).get());
  List* all = rel->indexlist;
  for (IndexOptInfo* index : Each<IndexOptInfo>(all)) {
    if (index->relam != BTREE_AM_OID) continue;
    rel->indexlist = Pg(lappend, NIL, index);
    index->amhasgettuple = true;
    Pg(create_index_paths, root, rel);
    index->amhasgettuple = false;
    for (const IndexPath* path : Each<IndexPath>(std::exchange(rel->pathlist, NIL))) {
      if (const auto lookup = AsLookup(root, rel, *path, indexes->Find(index->indexoid))) lookups.push_back(*lookup);
    }
  }
  rel->indexlist = all;
  return lookups;
}

}  // namespace firn
