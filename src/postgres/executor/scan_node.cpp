#include "postgres/executor/scan_node.h"

#include <numeric>

#include "common/text.h"
#include "postgres/executor/direct_insert.h"
#include "postgres/executor/engine_scan.h"
#include "postgres/executor/fallback.h"
#include "postgres/pushdown/scan_methods.h"
#include "postgres/table/statement_context.h"

namespace firn {
namespace {

struct NodeState {
  CustomScanState base;
  EngineScan* scan;  // Owned by the query's memory: a failed query never ends its nodes.
};

EngineScan& ScanOf(void* node) { return *static_cast<NodeState*>(node)->scan; }

void Begin(CustomScanState* node, EState* state, int flags) {
  for (Plan* input : Each<Plan>(reinterpret_cast<CustomScan*>(node->ss.ps.plan)->custom_plans)) {
    node->custom_ps = lappend(
        node->custom_ps, ExecInitNode(input, state, flags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK | EXEC_FLAG_REWIND)));
  }
  reinterpret_cast<NodeState*>(node)->scan = Enter([&] {
    EnginePlan plan = FromPrivate(reinterpret_cast<CustomScan*>(node->ss.ps.plan)->custom_private);
    return GiveTo(state->es_query_cxt, std::make_unique<EngineScan>(node, std::move(plan), flags));
  });
}

TupleTableSlot* Execute(CustomScanState* node) {
  if (ScanOf(node).fallback() == nullptr) {
    // A Query Pushdown runs whole also in a recheck. Before late 2025, ExecScan would take it for a join to recheck.
    EPQState*& recheck = node->ss.ps.state->es_epq_active;
    EPQState* outer = node->ss.ss_currentRelation == nullptr ? std::exchange(recheck, nullptr) : recheck;
    TupleTableSlot* row = ExecScan(
        &node->ss, [](ScanState* scan) { return Enter([&] { return ScanOf(scan).Next(); }); },
        [](ScanState* scan, TupleTableSlot* version) { return Enter([&] { return ScanOf(scan).Recheck(version); }); });
    recheck = outer;
    if (ScanOf(node).fallback() == nullptr) return row;
  }
  return NextOfFallback(node, ScanOf(node).fallback());
}

void End(CustomScanState* node) {
  Enter([&] { ScanOf(node).Close(); });
  for (PlanState* input : Each<PlanState>(node->custom_ps)) ExecEndNode(input);
  ExecEndNode(ScanOf(node).fallback());
}

void Rescan(CustomScanState* node) {
  if (PlanState* fallback = ScanOf(node).fallback()) {
    if (node->ss.ps.chgParam != nullptr) UpdateChangedParamSet(fallback, node->ss.ps.chgParam);
    ExecReScan(fallback);
    return;
  }
  Enter([&] { ScanOf(node).Restart(); });
  ExecScanReScan(&node->ss);
}

// A merge join marks only rows that it has read. A scan that has returned a row no longer falls back, so Mark and
// Restore reach the same plan.
void Mark(CustomScanState* node) {
  if (PlanState* fallback = ScanOf(node).fallback()) {
    ExecMarkPos(fallback);
  } else {
    ScanOf(node).Mark();
  }
}

void Restore(CustomScanState* node) {
  if (PlanState* fallback = ScanOf(node).fallback()) {
    ExecRestrPos(fallback);
  } else {
    ScanOf(node).Restore();
  }
}

void ExplainEnginePlan(const std::vector<std::string>& plan, ExplainState* state) {
  List* lines = NIL;
  for (const std::string& line : plan) lines = Pg(lappend, lines, ToServerText(line));
  if (state->format != EXPLAIN_FORMAT_TEXT) {
    Pg(ExplainPropertyList, "Engine Plan", lines, state);
    return;
  }
  for (const char* line : Each<char>(lines)) {
    Pg(ExplainIndentText, state);
    Pg([&] { appendStringInfo(state->str, "%s\n", line); });
  }
}

std::vector<std::string> ReasonsForCalls(const EnginePlan& plan) {
  std::vector<std::string> reasons;
  for (const CallSpec& call : plan.calls) {
    if (std::ranges::count(reasons, call.reason) == 0) reasons.push_back(call.reason);
  }
  return reasons;
}

void Explain(CustomScanState* node, List* /*ancestors*/, ExplainState* state) {
  Enter([&] {
    if (ScanOf(node).totals().is_ruled_out)
      return Pg(ExplainPropertyText, "Engine", "not asked, since the bounds rule all files out", state);
    const protocol::QueryRequest::Reply reply = ScanOf(node).Explain();
    const std::optional<LookupSpec>& lookup = ScanOf(node).plan().lookup;
    if (lookup) {
      Pg(ExplainPropertyText, "Lookup", Pg(quote_identifier, Pg(get_rel_name, lookup->index)), state);
    } else {
      Pg(ExplainPropertyText, "Engine", "DuckDB", state);
    }
    const auto count = [&](const char* label, int64_t value) {
      Pg([&] { ExplainPropertyInteger(label, nullptr, value, state); });
    };
    const auto total = [&](const auto& part) {
      return std::accumulate(reply.scans.begin(), reply.scans.end(), int64_t{0},
                             [&](int64_t sum, const auto& scan) { return sum + std::invoke(part, scan); });
    };
    const EngineScan& scan = ScanOf(node);
    if (state->analyze)
      count(scan.totals().inserted ? "Engine Rows Written" : "Engine Rows", static_cast<int64_t>(scan.totals().rows));
    if (state->analyze && state->timing)
      Pg(ExplainPropertyFloat, "Engine Time", "ms", scan.totals().milliseconds, 3, state);
    if (lookup) {
      if (state->analyze) count("Pages Read", scan.totals().pages);
      return;
    }
    if (state->verbose || state->analyze) {
      count("Data Files Scanned", total(&protocol::ScanReport::files_scanned));
      count("Data Files Skipped", total(&protocol::ScanReport::files_skipped));
      const int64_t unread = total([](const protocol::ScanReport& report) { return std::ssize(report.whole_files); });
      if (unread > 0)
        count(scan.plan().rows.deletes_matches ? "Data Files Removed Unread" : "Data Files Counted Unread", unread);
    }
    if (state->analyze) count("Data File Bytes", total(&protocol::ScanReport::bytes_scanned));
    const auto list = [&](const char* label, const std::vector<std::string>& reasons) {
      if (state->verbose && !reasons.empty()) Pg(ExplainPropertyText, label, ToServerText(Join(reasons, "; ")), state);
    };
    list("Not Pushed Down", scan.plan().not_pushed_because);
    list("Asks PostgreSQL For", ReasonsForCalls(scan.plan()));
    if (state->analyze && !scan.plan().calls.empty()) count("Values From PostgreSQL", scan.computed_calls());
    ExplainEnginePlan(reply.plan, state);
  });
}

constexpr CustomExecMethods ExecMethods(const char* name) {
  return {.CustomName = name,
          .BeginCustomScan = Begin,
          .ExecCustomScan = Execute,
          .EndCustomScan = End,
          .ReScanCustomScan = Rescan,
          .MarkPosCustomScan = Mark,
          .RestrPosCustomScan = Restore,
          .ExplainCustomScan = Explain};
}

constexpr CustomExecMethods kTableScan = ExecMethods(kTableScanName);
constexpr CustomExecMethods kQueryPushdown = ExecMethods(kQueryPushdownName);

Node* RefuseUntranslatedScan(CustomScan* /*plan*/) {
  elog(ERROR, "another extension has kept pg_firn's planner hook from running");
}

Node* CreateState(CustomScan* plan) {
  auto* state = reinterpret_cast<NodeState*>(newNode(sizeof(NodeState), T_CustomScanState));
  state->base.methods = plan->methods == &table_scan_methods ? &kTableScan : &kQueryPushdown;
  return AsNode(state);
}

// CREATE TABLE AS makes its table only once the executor has started.
Oid TableToFill() { return CurrentCreation() != nullptr ? CurrentCreation()->table_to_fill : InvalidOid; }

}  // namespace

void RegisterScanNodes() {
  untranslated_scan_methods.CreateCustomScanState = RefuseUntranslatedScan;
  for (CustomScanMethods* methods : {&table_scan_methods, &query_pushdown_methods}) {
    methods->CreateCustomScanState = CreateState;
    RegisterCustomScanMethods(methods);
  }
}

void OfferDirectInsert(QueryDesc* query) {
  PlanState* top = query->planstate;
  const auto* insert = FIRN_AS(ModifyTableState, top);
  auto* source = FIRN_AS(CustomScanState, insert != nullptr ? outerPlanState(top) : top);
  if (source == nullptr || source->methods != &kQueryPushdown) return;
  if (insert != nullptr) {
    ScanOf(source).OfferInsert([target = DirectInsertTarget(insert)] { return target; });
  } else if (query->dest != nullptr && query->dest->mydest == DestIntoRel && !OidIsValid(TableToFill())) {
    ScanOf(source).OfferInsert(TableToFill);
  } else if (query->dest != nullptr && query->dest->mydest == DestTransientRel) {
    ScanOf(source).OfferInsert([] { return CurrentStatement().view_to_fill; });
  }
}

}  // namespace firn
