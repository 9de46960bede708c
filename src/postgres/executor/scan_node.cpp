#include "postgres/executor/scan_node.h"

#include "postgres/executor/engine_scan.h"

namespace firn {
namespace {

struct NodeState {
  CustomScanState base;
  EngineScan* scan;  // Owned by the query's memory: a failed query never ends its nodes.
};

EngineScan& ScanOf(void* node) { return *static_cast<NodeState*>(node)->scan; }

void Begin(CustomScanState* node, EState* state, int flags) {
  reinterpret_cast<NodeState*>(node)->scan = Enter([&] {
    EnginePlan plan = FromPrivate(reinterpret_cast<CustomScan*>(node->ss.ps.plan)->custom_private);
    return GiveTo(state->es_query_cxt, std::make_unique<EngineScan>(node, std::move(plan), flags));
  });
}

TupleTableSlot* Execute(CustomScanState* node) {
  // A recheck is of a row that this scan returned and nobody can have changed, so its pushed filters still hold.
  return ExecScan(
      &node->ss, [](ScanState* scan) { return Enter([&] { return ScanOf(scan).Next(); }); },
      [](ScanState*, TupleTableSlot*) { return true; });
}

void Rescan(CustomScanState* node) {
  Enter([&] { ScanOf(node).Restart(); });
  ExecScanReScan(&node->ss);
}

void ExplainEnginePlan(const std::vector<std::string>& plan, ExplainState* state) {
  List* lines = NIL;
  for (const std::string& line : plan) lines = Pg(lappend, lines, ToServerText(line));
  if (state->format != EXPLAIN_FORMAT_TEXT) return Pg(ExplainPropertyList, "Engine Plan", lines, state);
  for (const char* line : Each<char>(lines)) {
    Pg(ExplainIndentText, state);
    Pg([&] { appendStringInfo(state->str, "%s\n", line); });
  }
}

void Explain(CustomScanState* node, List* /*ancestors*/, ExplainState* state) {
  Enter([&] {
    const protocol::QueryRequest::Reply reply = ScanOf(node).Explain();
    Pg(ExplainPropertyText, "Engine", "DuckDB", state);
    const auto count = [&](const char* label, int64_t value) {
      Pg([&] { ExplainPropertyInteger(label, nullptr, value, state); });
    };
    const protocol::ScanReport& report = reply.scans.at(0);
    if (state->verbose) {
      count("Data Files Scanned", report.files_scanned);
      count("Data Files Skipped", report.files_skipped);
      if (!report.whole_files.empty()) count("Data Files Removed Unread", std::ssize(report.whole_files));
    }
    ExplainEnginePlan(reply.plan, state);
  });
}

constexpr CustomExecMethods ExecMethods(const char* name) {
  return {.CustomName = name,
          .BeginCustomScan = Begin,
          .ExecCustomScan = Execute,
          .EndCustomScan = [](CustomScanState* node) { Enter([&] { ScanOf(node).End(); }); },
          .ReScanCustomScan = Rescan,
          .ExplainCustomScan = Explain};
}

constexpr CustomExecMethods kTableScan = ExecMethods("Iceberg Scan");
constexpr CustomExecMethods kQueryPushdown = ExecMethods("Query Pushdown");

Node* CreateState(CustomScan* plan) {
  auto* state = reinterpret_cast<NodeState*>(newNode(sizeof(NodeState), T_CustomScanState));
  state->base.methods = plan->methods == &kTableScanMethods ? &kTableScan : &kQueryPushdown;
  return AsNode(state);
}

}  // namespace

const CustomScanMethods kTableScanMethods = {kTableScan.CustomName, CreateState};
const CustomScanMethods kQueryPushdownMethods = {kQueryPushdown.CustomName, CreateState};

}  // namespace firn
