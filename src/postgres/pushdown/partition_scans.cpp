#include "postgres/pushdown/partition_scans.h"

#include "postgres/pushdown/plan_tree.h"

extern "C" {
#include "rewrite/rewriteManip.h"
}

namespace firn {
namespace {

// Null unless the plan is a plain scan of one of our own tables, or a Sort of one.
CustomScan* PlainScanUnder(Plan* plan) {
  if (plan->initPlan != NIL) return nullptr;
  CustomScan* scan = AsUntranslatedScan(IsA(plan, Sort) ? plan->lefttree : plan);
  if (scan == nullptr || scan->scan.plan.initPlan != NIL || scan->custom_exprs != NIL) return nullptr;
  const EnginePlan untranslated = FromPrivate(scan->custom_private);
  if (untranslated.lookup && untranslated.lookup->most_loops >= 1) return nullptr;
  const RowUse use = untranslated.rows;
  const bool has_subplans =
      Pg(contain_subplans, AsNode(scan->scan.plan.qual)) || Pg(contain_subplans, AsNode(scan->scan.plan.targetlist));
  return use.is_cursor || use.full_rows || has_subplans ? nullptr : scan;
}

Oid TableOf(const EngineQuery& query, const CustomScan* scan) {
  return rt_fetch(scan->scan.scanrelid, query.statement->rtable)->relid;
}

// The engine looks up a decimal's default in its own table's earlier schemas.
bool HasDecimalDefault(const iceberg::Schema& fields) {
  return std::ranges::any_of(fields, [](const iceberg::Field& field) {
    return std::holds_alternative<Int128>(field.initial_default) || HasDecimalDefault(field.type.fields);
  });
}

// Equal field ids and defaults make their files alike, and equal attribute numbers their expressions.
bool HaveSameColumns(const TableLayout& a, const TableLayout& b) {
  return !a.external && !b.external && a.schema() == b.schema() && a.definition.attnums == b.definition.attnums &&
         !HasDecimalDefault(a.schema());
}

}  // namespace

bool ScansAlike(const EngineQuery& query, Plan* first, Plan* other) {
  const CustomScan* a = PlainScanUnder(first);
  const CustomScan* b = PlainScanUnder(other);
  if (a == nullptr || b == nullptr || nodeTag(first) != nodeTag(other)) return false;
  if (!HaveSameColumns(*LayoutOf(TableOf(query, a)), *LayoutOf(TableOf(query, b)))) return false;
  const OwnedContext scratch;
  const InContext scope(scratch.get());
  return Pg([&] {
    const auto parts_of = [](const CustomScan* scan) {
      return list_make2(scan->scan.plan.targetlist, scan->scan.plan.qual);
    };
    Node* renumbered = static_cast<Node*>(copyObjectImpl(parts_of(b)));
    ChangeVarNodes(renumbered, static_cast<int>(b->scan.scanrelid), static_cast<int>(a->scan.scanrelid), 0);
    return equal(parts_of(a), renumbered);
  });
}

void AddToScan(EngineQuery& query, size_t scan, Plan* other) {
  const CustomScan* added = PlainScanUnder(other);
  query.plan.scans.push_back({.relid = TableOf(query, added),
                              .range_table_index = added->scan.scanrelid,
                              .part_of = static_cast<int32>(scan)});
}

}  // namespace firn
