#include "postgres/executor/engine_scan.h"

#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// The executor keeps it open to the end of the query, so that DDL knows it to be in use.
Relation TableOf(CustomScanState* node) {
  if (node->ss.ss_currentRelation != nullptr) return node->ss.ss_currentRelation;
  const int index = bms_next_member(reinterpret_cast<CustomScan*>(node->ss.ps.plan)->custom_relids, -1);
  return Pg(ExecGetRangeTableRelation, node->ss.ps.state, static_cast<Index>(index), false);
}

}  // namespace

EngineScan::EngineScan(CustomScanState* node, EnginePlan plan, int executor_flags)
    : RowHolder(plan.relid, plan.is_cursor),
      node_(node),
      plan_(std::move(plan)),
      executor_flags_(executor_flags),
      layout_(LayoutOf(TableOf(node))),
      parameters_(Pg(ExecInitExprList, reinterpret_cast<CustomScan*>(node->ss.ps.plan)->custom_exprs, &node->ss.ps)),
      maker_(plan_.outputs, *layout_, CurrentMemoryContext) {
  if (plan_.fetched_late || (executor_flags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_REWIND)) != 0) {
    store_.emplace(plan_.full_rows ? std::optional(layout_->codecs.size()) : std::nullopt);
  }
  TupleTableSlot* slot = node->ss.ss_ScanTupleSlot;
  std::memset(slot->tts_isnull, 1, slot->tts_tupleDescriptor->natts);
}

std::vector<ParameterValues> EngineScan::Evaluate(bool for_explain) const {
  ExprContext* context = node_->ss.ps.ps_ExprContext;
  const InContext scope(context->ecxt_per_tuple_memory);
  const bool is_generic = (executor_flags_ & EXEC_FLAG_EXPLAIN_GENERIC) != 0;
  std::vector<ParameterValues> values;
  for (ExprState* parameter : Each<ExprState>(parameters_)) {
    const auto is_unset = [&](Node* node) {
      return IsA(node, Param) && (is_generic || reinterpret_cast<Param*>(node)->paramkind != PARAM_EXTERN);
    };
    if (for_explain && AnyNode(parameter->expr, is_unset)) {
      values.emplace_back();
      continue;
    }
    bool is_null = false;
    const Datum value = Pg(ExecEvalExpr, parameter, context, &is_null);
    values.emplace_back(
        ConvertParameter(plan_.parameters[values.size()], Pg(exprType, AsNode(parameter->expr)), value, is_null));
  }
  return values;
}

protocol::QueryRequest EngineScan::Request(const std::vector<ParameterValues>& values) const {
  protocol::QueryRequest request = BindPlan(plan_, *layout_, values);
  Snapshot snapshot = node_->ss.ps.state->es_snapshot;
  if (!plan_.version_parameter) {
    request.scans[0].view = ViewOf(TableOf(node_), *layout_, snapshot, plan_.numbered);
  } else if (const std::string location = VisibleLocation(*layout_, snapshot); !location.empty()) {
    const ParameterValues& suffix = values.at(*plan_.version_parameter);
    request.scans[0].view = {suffix ? location + std::get<std::string>(suffix->at(0)) : location};
  }
  return request;
}

void EngineScan::Start() {
  call_ = std::make_unique<EngineCall>(Request(last_values_.emplace(Evaluate(/*for_explain=*/false))));
  const protocol::ScanReport& report =
      last_report_.emplace(call_->ReceiveReply<protocol::QueryRequest::Reply>().scans.at(0));
  started_ = true;
  if (report.whole_files.empty()) return;

  EState* state = node_->ss.ps.state;
  CheckNoConcurrentRemoval(*layout_, state->es_snapshot);
  PendingForWrite(*layout_).Remove(report.whole_files, state->es_output_cid);
  if (state->es_plannedstmt->canSetTag) state->es_processed += report.whole_file_rows;
}

bool EngineScan::ReceiveBatch() {
  if (!call_ || !call_->ReceiveBatch(batch_)) {
    call_ = nullptr;
    return false;
  }
  maker_.Check(batch_);
  if (store_) store_->Append(batch_);
  received_ += batch_.rows;
  return true;
}

TupleTableSlot* EngineScan::Next() {
  TupleTableSlot* slot = node_->ss.ss_ScanTupleSlot;
  if (!started_) Start();
  position_ = std::clamp<int64_t>(position_ + node_->ss.ps.state->es_direction, -1, static_cast<int64_t>(received_));
  if (position_ < 0 || (std::cmp_equal(position_, received_) && !ReceiveBatch())) return ExecClearTuple(slot);

  uint64_t first = received_ - batch_.rows;
  const protocol::Batch& batch = store_ && std::cmp_less(position_, first) ? store_->SliceAt(position_, first) : batch_;
  const InContext scope(node_->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
  Pg([&] { maker_.Store(batch, position_ - first, slot); });
  slot->tts_tableOid = plan_.relid;
  return slot;
}

void EngineScan::Restart() {
  position_ = -1;
  if (store_ && node_->ss.ps.chgParam == nullptr) return;
  End();
  started_ = false;
  batch_ = {};
  received_ = 0;
}

void EngineScan::End() {
  call_ = nullptr;
  if (store_) store_->Clear();
}

std::optional<FullRow> EngineScan::FindRow(uint64_t row) {
  if (!plan_.full_rows || batch_.rows == 0) return std::nullopt;
  const size_t number_column = layout_->codecs.size();
  const uint64_t current = position_ - (received_ - batch_.rows);
  if (current < batch_.rows && batch_.columns[number_column].At<uint64_t>(current) == row)
    return FullRow{&batch_, current};
  if (auto found = FindInBatch(batch_, number_column, row)) return found;
  const protocol::Batch* slice = store_ ? store_->SliceNumbered(row) : nullptr;
  return slice != nullptr ? FindInBatch(*slice, number_column, row) : std::nullopt;
}

protocol::QueryRequest::Reply EngineScan::Explain() {
  protocol::QueryRequest request = Request(last_values_ ? *last_values_ : Evaluate(/*for_explain=*/true));
  request.explain = true;
  auto reply = AskEngine(std::move(request), {});
  if (last_report_) reply.scans = {*last_report_};
  return reply;
}

}  // namespace firn
