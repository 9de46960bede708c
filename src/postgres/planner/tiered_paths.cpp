#include "postgres/planner/tiered_paths.h"

#include <algorithm>
#include <utility>

#include "postgres/planner/lookup_paths.h"
#include "postgres/planner/scan_path.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/table/layout.h"

namespace firn {
namespace {

// The index paths that a heap path consists of.
void CollectIndexPaths(Path* path, std::vector<const IndexPath*>& found) {
  if (const auto* index = FIRN_AS(IndexPath, path)) found.push_back(index);
  if (const auto* bitmap = FIRN_AS(BitmapHeapPath, path)) CollectIndexPaths(bitmap->bitmapqual, found);
  if (const auto* all = FIRN_AS(BitmapAndPath, path)) {
    for (Path* part : Each<Path>(all->bitmapquals)) CollectIndexPaths(part, found);
  }
}

// The cheapest way to read the files, given the same outer rows as a heap path.
Path* PathOfFiles(RelOptInfo* rel, ParamPathInfo* parameters, const std::vector<LookupPath>& lookups) {
  const LookupPath* best = nullptr;
  Cost least = CostOfScanPath(rel, parameters);
  for (const LookupPath& lookup : lookups) {
    if (lookup.parameters != parameters || lookup.total_cost >= least) continue;
    best = &lookup;
    least = lookup.total_cost;
  }
  return NewScanPath(rel, parameters, best, /*files_only=*/true);
}

bool StartsWithNewest(List* order) { return order != NIL && IsDescending(static_cast<PathKey*>(linitial(order))); }

bool HasNewerHeapPartition(PlannerInfo* root, RelOptInfo* rel) {
  const RelOptInfo* parent =
      Pg(find_base_rel, root, static_cast<int>(root->append_rel_array[rel->relid]->parent_relid));
  if (parent->part_rels == nullptr || parent->nparts < 2 || parent->part_rels[0] != rel) return false;
  return std::ranges::any_of(std::span(parent->part_rels, parent->nparts), [&](const RelOptInfo* partition) {
    return partition != nullptr && !IsIceberg(planner_rt_fetch(partition->relid, root)->relid);
  });
}

}  // namespace

bool ScansHeapApart(PlannerInfo* root, RelOptInfo* rel, bool is_cursor) {
  const OpenRelation table(planner_rt_fetch(rel->relid, root)->relid, NoLock);
  // Run-time pruning expects one plan for each partition.
  if (!IsTiered(table.get()) || table->rd_rel->relispartition || IsCurrentOfScan(rel)) return false;
  // WHERE CURRENT OF finds the row of a cursor that has no FOR UPDATE only if one node scans the table.
  const Query* query = root->parse;
  return !is_cursor || query->rowMarks != NIL || query->sortClause != NIL || query->hasAggs ||
         query->groupClause != NIL || query->distinctClause != NIL || bms_num_members(root->all_baserels) > 1 ||
         root->query_level > 1;
}

void AppendArchiveToPaths(PlannerInfo* root, RelOptInfo* rel) {
  KeepFromParallelWorkers(rel);
  List* heap_paths = std::exchange(rel->pathlist, NIL);
  std::vector<const IndexPath*> index_paths;
  for (Path* path : Each<Path>(heap_paths)) CollectIndexPaths(path, index_paths);
  const std::vector<LookupPath> lookups = LookupsLike(root, rel, index_paths);

  for (Path* heap : Each<Path>(heap_paths)) {
    if (heap->pathtype == T_SeqScan) {  // It would read all rows. See access/heap_scans.h.
      Path& range = Pg([] { return makeNode(TidRangePath); })->path;
      range = *heap;
      range.type = T_TidRangePath;
      range.pathtype = T_TidRangeScan;
      heap = &range;
    }
    Path* files = PathOfFiles(rel, heap->param_info, lookups);
    Pg([&] {
      List* both = lappend(lappend(NIL, heap), files);
      if (heap->pathkeys != NIL && heap->param_info == nullptr) {
        Path& merge = create_merge_append_path(root, rel, both, heap->pathkeys, nullptr)->path;
        merge.rows = heap->rows;  // Each part was estimated to have all.
        if (StartsWithNewest(heap->pathkeys)) merge.startup_cost = heap->startup_cost;
        add_path(rel, &merge);
      }
      add_path(rel, &create_append_path(root, rel, both, NIL, NIL, PATH_REQ_OUTER(heap), 0, false, heap->rows)->path);
    });
  }
}

void AddPathForNewestFirst(PlannerInfo* root, RelOptInfo* rel) {
  if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL || root->tuple_fraction <= 0 ||
      !StartsWithNewest(root->query_pathkeys) || !HasNewerHeapPartition(root, rel))
    return;
  Pg([&] {
    for (const PathKey* key : Each<PathKey>(root->query_pathkeys)) {
      if (!relation_can_be_sorted_early(root, rel, key->pk_eclass, /*require_parallel_safe=*/false)) return;
    }
    Path* cheapest = get_cheapest_path_for_pathkeys(rel->pathlist, NIL, nullptr, TOTAL_COST, false);
    if (cheapest == nullptr) return;
    Path& sorted = create_sort_path(root, rel, cheapest, root->query_pathkeys, root->limit_tuples)->path;
    sorted.startup_cost = 0;
    rel->pathlist = lappend(rel->pathlist, &sorted);  // add_path might free the path that it sorts.
  });
}

}  // namespace firn
