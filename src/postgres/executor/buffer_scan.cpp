#include "postgres/executor/buffer_scan.h"

#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/pushdown/engine_plan.h"
#include "postgres/pushdown/plan_tree.h"

namespace firn {
namespace {

List* PushedConditionsOf(const CustomScan* scan) {
  const Plan* original = OriginalOf(scan);
  List* pushed = NIL;
  for (Expr* condition : Each<Expr>(original != nullptr ? original->qual : NIL)) {
    if (!Pg(list_member, scan->scan.plan.qual, condition) && !IsVolatileOrHasSubPlan(condition))
      pushed = Pg(lappend, pushed, condition);
  }
  return pushed;
}

}  // namespace

bool BufferScan::MeetsPushedConditions(TupleTableSlot* row) {
  PlanState* state = &node_->ss.ps;
  if (!conditions_) {
    const InContext scope(state->state->es_query_cxt);
    conditions_ = Pg(ExecInitQual, PushedConditionsOf(reinterpret_cast<CustomScan*>(state->plan)), state);
  }
  state->ps_ExprContext->ecxt_scantuple = row;
  return *conditions_ == nullptr || Pg(ExecQual, *conditions_, state->ps_ExprContext);
}

// SERIALIZABLE must see who is changing rows in files, and their anchors are in no index.
bool BufferScan::MayUseIndex() const {
  const BufferUse* use = FindBufferUse(layout_->relid);
  return index_ != nullptr && !IsolationIsSerializable() && (use == nullptr || !use->hides_any());
}

size_t BufferScan::size() {
  if (rows_) return rows_->size();
  std::vector<ItemPointerData> rows;
  TupleTableSlot* slot = node_->ss.ss_ScanTupleSlot;
  ExprContext* context = node_->ss.ps.ps_ExprContext;
  const auto visit = [&](HeapTuple tuple) {
    ResetExprContext(context);
    const InContext scope(context->ecxt_per_tuple_memory);
    StoreBufferedRow(*layout_, tuple, slot);
    if (MeetsPushedConditions(slot)) rows.push_back(tuple->t_self);
    return true;
  };
  if (MayUseIndex()) {
    index_->ForEachBufferedRow(visit);
  } else {
    ForEachBufferedRow(node_->ss.ss_currentRelation, node_->ss.ps.state->es_snapshot, visit);
  }
  return rows_.emplace(std::move(rows)).size();
}

void BufferScan::Store(size_t index) const {
  const InContext scope(node_->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
  HeapTuple tuple = CopyTuple(node_->ss.ss_currentRelation, rows_.value().at(index));
  if (tuple == nullptr) throw InternalError("a buffered row has vanished during a scan");
  StoreBufferedRow(*layout_, tuple, node_->ss.ss_ScanTupleSlot);
}

}  // namespace firn
