#include "postgres/planner/pushdown_path.h"

#include "postgres/executor/scan_node.h"
#include "postgres/planner/scan_path.h"
#include "postgres/planner/whole_query.h"
#include "postgres/table/access_method.h"

namespace firn {
namespace {

// Each step's relation keeps the steps so far in its fdw_private, which no other foreign data wrapper is there to use.
struct MarkedSteps {
  const void* mark;
  PushedSteps steps;
};

Plan* MakePushdownPlan(PlannerInfo* /*root*/, RelOptInfo* /*rel*/, CustomPath* path, List* targets, List* /*clauses*/,
                       List* /*children*/) {
  auto* node = makeNode(CustomScan);
  node->scan.plan.targetlist = targets;
  node->flags = path->flags;
  node->methods = &kQueryPushdownMethods;
  node->custom_private = static_cast<List*>(list_nth(path->custom_private, 0));
  node->custom_exprs = static_cast<List*>(list_nth(path->custom_private, 1));
  node->custom_scan_tlist = add_to_flat_tlist(NIL, static_cast<List*>(list_nth(path->custom_private, 2)));
  node->scan.plan.qual = static_cast<List*>(list_nth(path->custom_private, 3));
  return &node->scan.plan;
}

const CustomPathMethods kPathMethods = {.CustomName = "Query Pushdown", .PlanCustomPath = MakePushdownPlan};

std::optional<PushedSteps> StepsBelow(PlannerInfo* root, RelOptInfo* input) {
  if (IS_UPPER_REL(input)) {
    const bool is_free = input->fdwroutine == nullptr || IsExternalRoutine(input->fdwroutine);
    const auto* marked = is_free ? static_cast<const MarkedSteps*>(input->fdw_private) : nullptr;
    return marked != nullptr && marked->mark == &kPathMethods ? std::optional(marked->steps) : std::nullopt;
  }
  const Query* query = root->parse;
  if (input->reloptkind != RELOPT_BASEREL || input->rtekind != RTE_RELATION || query->commandType != CMD_SELECT ||
      query->rowMarks != NIL || query->hasTargetSRFs || query->groupingSets != NIL || root->placeholder_list != NIL) {
    return std::nullopt;
  }
  const RangeTblEntry* table = planner_rt_fetch(input->relid, root);
  if (table->inh || !(IsExternal(table->relid) || IsIceberg(table->relid)) || Pg(is_dummy_rel, input))
    return std::nullopt;
  return PushedSteps{input};
}

// False if the engine does not take this step.
bool AddStep(PlannerInfo* root, UpperRelationKind step, PushedSteps& steps) {
  const Query* query = root->parse;
  switch (step) {
    case UPPERREL_GROUP_AGG:
      return steps.groups = true;
    case UPPERREL_DISTINCT:
      return steps.distinct = !steps.groups && !query->hasDistinctOn;
    case UPPERREL_ORDERED:
      return steps.sorts = true;
    case UPPERREL_FINAL:
      steps.limits = query->limitCount != nullptr || query->limitOffset != nullptr;
      // PostgreSQL computes the select list for the rows that OFFSET skips too.
      if (query->limitOffset != nullptr && Pg(contain_volatile_functions, AsNode(query->targetList))) return false;
      if (steps.limits) return query->limitOption != LIMIT_OPTION_WITH_TIES;
      // What is left is a plain scan, which goes by this name when it is the whole statement.
      return !steps.groups && !steps.distinct && !steps.sorts && root->query_level == 1 && !MayBeUpdatableCursor(root);
    default:
      return false;
  }
}

}  // namespace

void ConsiderPushdown(PlannerInfo* root, UpperRelationKind step, RelOptInfo* input, RelOptInfo* output) {
  std::optional<PushedSteps> steps =
      input == nullptr || output->pathlist == NIL ? std::nullopt : StepsBelow(root, input);
  if (!steps || !AddStep(root, step, *steps)) return;
  PathTarget* target = root->upper_targets[step];
  const std::optional<WholeQuery> query = TranslateWholeQuery(root, *steps, target);
  if (!query) return;

  auto* custom = Pg([] { return makeNode(CustomPath); });
  custom->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN | CUSTOMPATH_SUPPORT_PROJECTION;
  custom->methods = &kPathMethods;
  for (List* part : {ToPrivate(query->plan), query->parameters, query->outputs, query->local_conditions}) {
    custom->custom_private = Pg(lappend, custom->custom_private, part);
  }
  Path& path = custom->path;
  path.pathtype = T_CustomScan;
  // The plan takes the tables that it reads from here, and an upper relation lists none.
  path.parent = new (Pg(palloc, sizeof(RelOptInfo))) RelOptInfo(*output);
  path.parent->relids = steps->table->relids;
  path.pathtarget = target;
  path.pathkeys = steps->sorts ? root->sort_pathkeys : NIL;
  path.rows = static_cast<Path*>(linitial(output->pathlist))->rows;
  const Cost engine_work = steps->table->tuples * cpu_operator_cost / 10;
  path.startup_cost = kEngineStartupCost + (steps->groups || steps->distinct || steps->sorts ? engine_work : 0);
  path.total_cost = kEngineStartupCost + engine_work + path.rows * (cpu_tuple_cost + target->cost.per_tuple);

  output->pathlist = NIL;
  output->partial_pathlist = NIL;
  output->consider_parallel = false;
  Pg(add_path, output, &path);
  output->fdw_private = new (Pg(palloc, sizeof(MarkedSteps))) MarkedSteps{&kPathMethods, *steps};
}

}  // namespace firn
