#include "postgres/executor/gate_nodes.h"

#include "postgres/executor/archive_bounds.h"
#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/pushdown/pushdown.h"
#include "postgres/pushdown/scan_methods.h"
#include "protocol/wire.h"

namespace firn {
namespace {

// The tableoid of a made-up row. No table has it.
constexpr Oid kMadeUpRow = 1;

struct GateState {
  enum class Step : uint8_t { kUndecided, kOpen, kClosed };

  CustomScanState base;
  ArchiveBounds* bounds;  // Owned by the query's memory.
  PlanState* branch;      // Null until it is needed.
  int executor_flags;
  Step step;
};

GateState& GateOf(CustomScanState* node) { return *reinterpret_cast<GateState*>(node); }

// These nodes return their child's slots, of whichever kind.
void AllowAnySlot(CustomScanState* node) {
  node->ss.ps.resultopsset = true;
  node->ss.ps.resultopsfixed = false;
}

void StartBranch(GateState& gate) {
  EState* state = gate.base.ss.ps.state;
  const InContext scope(state->es_query_cxt);
  const auto* node = reinterpret_cast<CustomScan*>(gate.base.ss.ps.plan);
  Plan* plan = BranchBehindGate(state->es_plannedstmt, node, gate.bounds->spec().scans_only);
  gate.branch = Pg(ExecInitNode, plan, state, gate.executor_flags);
  gate.base.custom_ps = Pg(lappend, NIL, gate.branch);
}

void BeginGate(CustomScanState* node, EState* state, int flags) {
  GateState& gate = GateOf(node);
  gate.executor_flags = flags;
  AllowAnySlot(node);
  Enter([&] {
    const auto* plan = reinterpret_cast<CustomScan*>(node->ss.ps.plan);
    auto spec = protocol::Decode<GateSpec>(BytesOfPrivate(plan->custom_private));
    // So that WHERE CURRENT OF takes the gate for a scan, and does not conclude that the cursor has no row.
    node->ss.ss_currentRelation = KeepOpen(state, spec.range_table_index);
    gate.bounds = GiveTo(state->es_query_cxt, std::make_unique<ArchiveBounds>(node, std::move(spec)));
    if ((flags & EXEC_FLAG_EXPLAIN_ONLY) != 0 || state->es_instrument != 0) StartBranch(gate);
  });
}

TupleTableSlot* MakeUpRow(CustomScanState* node, int slot_index, Datum bound) {
  TupleTableSlot* row = ExecStoreAllNullTuple(node->ss.ps.ps_ResultTupleSlot);
  row->tts_values[slot_index] = bound;
  row->tts_isnull[slot_index] = false;
  row->tts_tableOid = kMadeUpRow;
  return row;
}

TupleTableSlot* NextOfGate(CustomScanState* node) {
  using enum GateState::Step;
  GateState& gate = GateOf(node);
  if (gate.step == kUndecided) {
    const ArchiveBounds::Verdict verdict = Enter([&] { return gate.bounds->Judge(); });
    gate.step = verdict.may_have_rows ? kOpen : kClosed;
    if (verdict.first_key)
      return MakeUpRow(node, gate.bounds->spec().order.value_or(GateSpec::Order{}).slot_index, *verdict.first_key);
  }
  if (gate.step == kClosed) return nullptr;
  if (gate.branch == nullptr) Enter([&] { StartBranch(gate); });
  TupleTableSlot* row = ExecProcNode(gate.branch);
  // Its TID is invalid, for which WHERE CURRENT OF has an error.
  if (TupIsNull(row)) {
    ExecClearTuple(node->ss.ss_ScanTupleSlot);
  } else if (TupIsNull(node->ss.ss_ScanTupleSlot)) {
    ExecStoreAllNullTuple(node->ss.ss_ScanTupleSlot);
  }
  return row;
}

void RescanGate(CustomScanState* node) {
  GateState& gate = GateOf(node);
  gate.step = GateState::Step::kUndecided;
  if (gate.branch == nullptr) return;
  if (node->ss.ps.chgParam != nullptr) UpdateChangedParamSet(gate.branch, node->ss.ps.chgParam);
  if (gate.branch->chgParam == nullptr) ExecReScan(gate.branch);
}

constexpr CustomExecMethods kGate = {.CustomName = kArchiveGateName,
                                     .BeginCustomScan = BeginGate,
                                     .ExecCustomScan = NextOfGate,
                                     .EndCustomScan = [](CustomScanState* node) { ExecEndNode(GateOf(node).branch); },
                                     .ReScanCustomScan = RescanGate};

void BeginFilter(CustomScanState* node, EState* state, int flags) {
  outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), state, flags);
  AllowAnySlot(node);
}

TupleTableSlot* NextOfFilter(CustomScanState* node) {
  TupleTableSlot* row = ExecProcNode(outerPlanState(node));
  while (!TupIsNull(row) && row->tts_tableOid == kMadeUpRow) row = ExecProcNode(outerPlanState(node));
  return row;
}

void RescanFilter(CustomScanState* node) {
  if (outerPlanState(node)->chgParam == nullptr) ExecReScan(outerPlanState(node));
}

constexpr CustomExecMethods kFilter = {
    .CustomName = kBoundFilterName,
    .BeginCustomScan = BeginFilter,
    .ExecCustomScan = NextOfFilter,
    .EndCustomScan = [](CustomScanState* node) { ExecEndNode(outerPlanState(node)); },
    .ReScanCustomScan = RescanFilter};

Node* CreateGateState(CustomScan* plan) {
  auto* state = reinterpret_cast<GateState*>(newNode(sizeof(GateState), T_CustomScanState));
  state->base.methods = plan->methods == &archive_gate_methods ? &kGate : &kFilter;
  return AsNode(state);
}

}  // namespace

void RegisterGateNodes() {
  for (CustomScanMethods* methods : {&archive_gate_methods, &bound_filter_methods}) {
    methods->CreateCustomScanState = CreateGateState;
    RegisterCustomScanMethods(methods);
  }
}

}  // namespace firn
