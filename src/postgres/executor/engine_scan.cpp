#include "postgres/executor/engine_scan.h"

#include <chrono>

#include "iceberg/values/version_address.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/flush_request.h"
#include "postgres/catalog/owner.h"
#include "postgres/executor/direct_insert.h"
#include "postgres/executor/fallback.h"
#include "postgres/executor/input_stream.h"
#include "postgres/executor/row_probe.h"
#include "postgres/executor/table_statistics.h"
#include "postgres/keys/hashed_keys.h"
#include "postgres/pushdown/binding.h"
#include "postgres/pushdown/engine_faults.h"
#include "postgres/pushdown/plan_effects.h"
#include "postgres/pushdown/plan_versions.h"
#include "postgres/transaction/file_bounds.h"
#include "postgres/transaction/large_statements.h"
#include "postgres/transaction/transaction.h"
#include "postgres/types/epoch.h"

namespace firn {
namespace {

// The executor keeps the tables open to the end of the query, so that DDL knows them to be in use.
std::vector<SharedLayout> LayoutsOf(const EnginePlan& plan, EState* state) {
  std::vector<SharedLayout> layouts;
  for (const ScanSpec& scan : plan.scans) {
    KeepOpen(state, scan.range_table_index);
    layouts.push_back(LayoutOf(OpenRelation(scan.relid, AccessShareLock).get()));
  }
  return layouts;
}

// firn.as_of reads only files. If the version that `suffix` names is main as it is now, this flushes the write buffer,
// and returns true.
bool FlushForPresent(const TableLayout& layout, const std::string& suffix) {
  using iceberg::VersionAddress;
  if (!layout.options.write_buffer || IsolationUsesXactSnapshot() || IsInParallelMode() || RecoveryInProgress())
    return false;
  const std::string by_time = VersionAddress::Suffix(VersionAddress::kTime, "");
  const int64_t now_ms = (GetCurrentStatementStartTimestamp() + kEpochShiftMicros) / 1000;
  const bool is_present = suffix.starts_with(by_time) ? std::stoll(suffix.substr(by_time.size())) >= now_ms
                                                      : suffix == VersionAddress::Suffix(VersionAddress::kRef, "main");
  return is_present && RequestFlush(layout.relid);
}

}  // namespace

EngineScan::EngineScan(CustomScanState* node, EnginePlan plan, int executor_flags)
    : RowHolder(node->ss.ss_currentRelation != nullptr ? plan.scans.at(0).relid : InvalidOid, plan.rows.is_cursor,
                node->ss.ps.state->es_snapshot),
      node_(node),
      plan_(std::move(plan)),
      executor_flags_(executor_flags),
      layouts_(LayoutsOf(plan_, node->ss.ps.state)),
      parameters_(Pg(ExecInitExprList, reinterpret_cast<CustomScan*>(node->ss.ps.plan)->custom_exprs, &node->ss.ps)),
      maker_(plan_.outputs, layouts_, CurrentMemoryContext),
      is_proven_empty_(IsProvenEmpty(node)) {
  if (!plan_.calls.empty()) {
    const auto count = static_cast<int>(plan_.parameters.size());
    calls_.emplace(&node->ss.ps, plan_, Pg(list_copy_tail, parameters_, count), layouts_);
    parameters_ = list_truncate(parameters_, count);
  }
  if (plan_.lookup && (executor_flags & EXEC_FLAG_EXPLAIN_ONLY) == 0) index_.emplace(node, plan_.lookup->index);
  if (node->ss.ss_currentRelation != nullptr) table_.emplace(node, layouts_[0], index_ ? &*index_ : nullptr);
  if (plan_.rows.fetched_late || (executor_flags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_REWIND | EXEC_FLAG_MARK)) != 0) {
    store_.emplace(plan_.rows.full_rows ? std::optional(layouts_[0]->codecs.size()) : std::nullopt);
  }
  TupleTableSlot* slot = node->ss.ss_ScanTupleSlot;
  // The table's slots are virtual too, but know a row's xmin.
  if (plan_.rows.has_xids)
    const_cast<const TupleTableSlotOps*&>(slot->tts_ops) = Pg(table_slot_callbacks, node->ss.ss_currentRelation);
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
  protocol::QueryRequest request = BindPlan(plan_, layouts_, values);
  request.only_scans = node_->ss.ss_currentRelation != nullptr;
  Snapshot snapshot = node_->ss.ps.state->es_snapshot;
  for (size_t i = 0; i < plan_.scans.size(); ++i) {
    const ScanSpec& scan = plan_.scans[i];
    if (!scan.version_parameter) {
      request.scans[i].view =
          ViewOf(OpenRelation(scan.relid, NoLock).get(), *layouts_[i], snapshot, plan_.rows.numbered);
    } else if (const std::string location = VisibleLocation(*layouts_[i], snapshot); !location.empty()) {
      const ParameterValues& suffix = values.at(*scan.version_parameter);
      request.scans[i].view = {suffix ? location + std::get<std::string>(suffix->at(0)) : location};
      if (suffix && FlushForPresent(*layouts_[i], std::get<std::string>(suffix->at(0))))
        request.scans[i].view = {NewestPointer(scan.relid).metadata_location};
      request.scans[i].view.refuses_outside_files = NewestPointer(scan.relid).refuses_outside_files();
    }
  }
  return request;
}

bool EngineScan::ReadsBuffer(size_t scan) const {
  return !plan_.scans[scan].version_parameter && !plan_.scans[scan].files_only && UsesBuffer(*layouts_[scan]);
}

void EngineScan::AddBufferedRowsTo(protocol::QueryRequest& request) const {
  int64_t budget = BufferedRowsBudget();
  for (size_t i = 0; i < plan_.scans.size(); ++i) {
    const ScanSpec& scan = plan_.scans[i];
    if (!ReadsBuffer(i) ||
        AddBufferedRows(OpenRelation(scan.relid, NoLock).get(), *layouts_[i], node_->ss.ps.state->es_snapshot,
                        plan_.scans[scan.part_of.value_or(i)].attnums, budget, request.scans[i].view))
      continue;
    throw Error(sqlstate::kOutOfMemory, "the query's buffered rows are too many for the engine",
                "The write buffer of " + TableName(scan.relid) + " needs a flush.",
                "Call firn.flush, or SET firn.enable_pushdown = off.");
  }
}

auto EngineScan::Timed(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  const AtExit count([&] {
    totals_.milliseconds += std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  });
  return work();
}

protocol::QueryRequest::Reply EngineScan::Send(protocol::QueryRequest request) {
  using Reply = protocol::QueryRequest::Reply;
  const auto inputs = Each<Plan>(reinterpret_cast<CustomScan*>(node_->ss.ps.plan)->custom_plans);
  if (!may_have_had_effects_ && !std::ranges::all_of(inputs, MayRunTwice)) {
    // No fallback is possible once these inputs have run, so first check that the engine can plan the query.
    protocol::QueryRequest trial = request;
    trial.explain = true;
    Timed([&] { return AskEngine(std::move(trial), {}); });
    may_have_had_effects_ = true;
  }
  for (size_t i = 0; i < request.inputs.size(); ++i)
    request.inputs[i].estimated_rows = static_cast<uint64_t>(
        std::min<double>(inputs[static_cast<ptrdiff_t>(i)]->plan_rows, protocol::kRowNumberLimit));
  auto call = std::make_unique<EngineCall>(std::move(request), totals_.inserted ? FileTag() : "");
  if (calls_) call->AnswerCallsWith(std::bind_front(&BackendCalls::Answer, &*calls_));
  for (size_t i = 0; i < plan_.inputs.size(); ++i) {
    SendInput(static_cast<PlanState*>(list_nth(node_->custom_ps, static_cast<int>(i))), plan_.inputs[i], *call);
  }
  if (totals_.inserted) return Timed([&] { return call->Finish<Reply>(); });
  Reply reply = Timed([&] { return call->ReceiveReply<Reply>(); });
  stream_.emplace(std::move(call));
  ReceiveBatch();
  return reply;
}

bool EngineScan::FallBack(const Error& error) {
  const bool has_original = OriginalOf(reinterpret_cast<CustomScan*>(node_->ss.ps.plan)) != nullptr;
  if (!AllowsFallback(error) || !has_original || may_have_had_effects_) return false;
  LogFallback(error);
  End();
  totals_.inserted = false;
  fallback_ = StartFallback(node_, executor_flags_);
  return true;
}

// The engine does not read the files in which every row matches, so ModifyTable never sees their rows.
protocol::QueryRequest::Reply EngineScan::SendAndRemoveWholeFiles(protocol::QueryRequest request) {
  EState* state = node_->ss.ps.state;
  const TableLayout& layout = *layouts_[0];
  protocol::QueryRequest::Reply reply = Send(request);
  const protocol::ScanReport& report = reply.scans[0];
  if (report.whole_files.empty()) return reply;
  if (UsesBuffer(layout) && !CoversFiles(layout, report, state->es_output_cid, state->es_snapshot)) {
    totals_.rows -= received_;
    DropReceivedRows();
    request.scans[0].take_whole_files = false;
    return Send(std::move(request));
  }
  CheckNoConcurrentRemoval(layout, state->es_snapshot);
  PendingForWrite(layout).Remove(report.whole_files, state->es_output_cid);
  if (state->es_plannedstmt->canSetTag) state->es_processed += report.whole_file_rows;
  return reply;
}

// If the statement is bound to become large, it need not lock its first rows one by one.
void EngineScan::LookAhead() {
  protocol::Batch ahead;
  while (stream_ && std::cmp_less_equal(received_, kLargeStatementRows) &&
         std::cmp_less(ahead.ByteSize() + batch_.ByteSize(), kLargeStatementBytes)) {
    if (ahead.rows == 0) ahead = batch_.EmptyCopy();
    ahead.AppendRows(batch_, 0, batch_.rows);
    ReceiveBatch();
  }
  if (ahead.rows > 0) {
    if (stream_) ahead.AppendRows(batch_, 0, batch_.rows);
    batch_ = std::move(ahead);
  }
  if (std::cmp_greater(received_, kLargeStatementRows))
    ExpectLargeStatement(*layouts_[0], node_->ss.ps.state->es_output_cid);
}

void EngineScan::StartLookup() {
  Relation table = node_->ss.ss_currentRelation;
  const TableLayout& layout = *layouts_[0];
  Snapshot snapshot = node_->ss.ps.state->es_snapshot;
  IndexConditions& index = index_.value();
  index.Evaluate();
  started_ = true;
  protocol::TableView view = ViewOfFiles(table, layout, snapshot, plan_.rows.numbered);
  if (UsesBuffer(layout)) tombstones_.emplace(layout.relid, snapshot);
  if (ReadsBuffer(0)) {
    // A row in the buffer leaves none with its key for the files. An older snapshot may see one beside a row of our
    // own.
    const bool may_suffice = !IsolationUsesXactSnapshot() && table_.value().MayUseIndex() && index.AllowOneRowOnly();
    slot_has_all_columns_ = may_suffice || IsolationIsSerializable();
    if (slot_has_all_columns_ && table_.value().size() > 0 && may_suffice) return;
  }
  protocol::TableScan scan = std::move(BindPlan(plan_, layouts_, last_values_.value()).scans.at(0));
  protocol::LookupRequest request{.view = std::move(view),
                                  .columns = std::move(scan.columns),
                                  .conditions = std::move(scan.predicate.operands),
                                  .with_number = plan_.rows.numbered,
                                  .with_lineage = plan_.rows.full_rows && layout.has_lineage()};
  const std::optional<KeyValues> key = plan_.lookup.value().is_by_hash ? index.WholeKey() : std::nullopt;
  LookupResult found = Timed([&] {
    return key ? LookUpByHash(table, index.index(), *key, std::move(request))
               : LookUp(layout.relid, std::move(request));
  });
  totals_.pages += found.reply.pages_read;

  if (found.rest) stream_.emplace(std::move(found.rest));
  batch_ = std::move(found.reply.rows);
  if (batch_.rows > 0) TakeBatch();
}

// If no archive can have a row for the node, only heap's rows are left, and PostgreSQL runs it alone.
bool EngineScan::IsRuledOut(const protocol::QueryRequest& request) const {
  if (IsolationIsSerializable() && !plan_.scans.empty() && ReadsBuffer(0)) return false;  // Start notes that read.
  // A plan with parameters from outer rows may run again with other values, and a fallback is for good.
  const auto* node = reinterpret_cast<CustomScan*>(node_->ss.ps.plan);
  if (plan_.scans.empty() ||
      (!table_ && (OriginalOf(node) == nullptr || may_have_had_effects_ || !bms_is_empty(node->scan.plan.extParam))))
    return false;
  for (size_t i = 0; i < plan_.scans.size(); ++i) {
    const ScanSpec& scan = plan_.scans[i];
    const bool may_be_archive = layouts_[i]->is_tiered() || Pg(get_rel_relispartition, scan.relid);
    if (!may_be_archive || scan.part_of || scan.version_parameter ||
        !StoredBoundsRuleOut(scan.relid, request.scans[i], layouts_[i]->schema()))
      return false;
  }
  return true;
}

bool EngineScan::Start() {
  EState* state = node_->ss.ps.state;
  last_values_ = Evaluate(/*for_explain=*/false);
  if (plan_.lookup) {
    StartLookup();
    return true;
  }
  protocol::QueryRequest request = Request(*last_values_);
  const bool is_ruled_out = IsRuledOut(request);
  totals_.is_ruled_out = is_ruled_out && last_reports_.empty();
  if (is_ruled_out) {
    started_ = table_.has_value();
    if (started_) return true;
    fallback_ = StartFallback(node_, executor_flags_);
    return false;
  }
  const Oid target = find_target_ && !IsInParallelMode() ? find_target_() : InvalidOid;
  totals_.inserted = OidIsValid(target) && PrepareDirectInsert(target, node_, plan_, maker_, request);
  protocol::QueryRequest::Reply reply;
  try {
    if (!table_) AddBufferedRowsTo(request);
    reply = plan_.rows.deletes_matches ? SendAndRemoveWholeFiles(std::move(request)) : Send(std::move(request));
  } catch (const Error& error) {
    if (!FallBack(error)) throw;
    return false;
  }
  last_reports_ = reply.scans;
  started_ = true;
  CountInTableStatistics(plan_, reply.scans);
  if (totals_.inserted) {
    for (const iceberg::DataFile& file : reply.written) totals_.rows += file.record_count;
    FinishDirectInsert(target, state, reply);
  }
  // Only the buffer shows who is changing the rows, and the scan may end before it gets there.
  if (IsolationIsSerializable() && table_ && ReadsBuffer(0)) {
    slot_has_all_columns_ = true;
    table_->size();
  }
  if (plan_.rows.changes_matches && node_->ss.ps.qual == nullptr && ReadsBuffer(0)) LookAhead();
  return true;
}

bool EngineScan::ReceiveBatch() {
  if (!stream_) return false;
  if (!Timed([&] { return stream_->Receive(batch_); })) {
    stream_.reset();
    batch_ = {};  // The scans of all partitions live until the statement ends.
    if (store_) store_->Finish();
    return false;
  }
  TakeBatch();
  return true;
}

void EngineScan::TakeBatch() {
  if (tombstones_) tombstones_->Apply(batch_);
  if (plan_.lookup) DropPlaces(batch_);
  maker_.Check(batch_);
  if (store_) store_->Append(batch_);
  received_ += batch_.rows;
  totals_.rows += batch_.rows;
}

TupleTableSlot* EngineScan::NextBufferedRow() {
  const bool reads_buffer = table_ && ReadsBuffer(0);
  slot_has_all_columns_ = reads_buffer;
  const auto end = static_cast<int64_t>(received_ + (reads_buffer ? table_->size() : 0));
  position_ = std::min(position_, end);
  if (!table_ || position_ == end) return ExecClearTuple(node_->ss.ss_ScanTupleSlot);
  table_->Store(position_ - received_);
  return node_->ss.ss_ScanTupleSlot;
}

TupleTableSlot* EngineScan::Next() {
  if (!replay_index_) return NextInOrder();
  if (std::exchange(must_find_outer_value_, false)) replay_index_->FindOuterValue();
  const std::optional<int64_t> position = replay_index_->NextPosition();
  if (!position) return ExecClearTuple(node_->ss.ss_ScanTupleSlot);
  position_ = *position - 1;
  return NextInOrder();
}

TupleTableSlot* EngineScan::NextInOrder() {
  TupleTableSlot* slot = node_->ss.ss_ScanTupleSlot;
  if (is_proven_empty_ || (!started_ && !Start())) return ExecClearTuple(slot);
  const ScanDirection direction = node_->ss.ps.state->es_direction;
  if (direction == ForwardScanDirection) ++position_;
  if (direction == BackwardScanDirection) --position_;
  position_ = std::max<int64_t>(position_, -1);
  if (position_ < 0) return ExecClearTuple(slot);
  while (std::cmp_greater_equal(position_, received_)) {
    if (!ReceiveBatch()) return NextBufferedRow();
  }
  if (std::exchange(slot_has_all_columns_, false)) std::memset(slot->tts_isnull, 1, slot->tts_tupleDescriptor->natts);

  uint64_t first = received_ - batch_.rows;
  const protocol::Batch& batch = store_ && std::cmp_less(position_, first) ? store_->SliceAt(position_, first) : batch_;
  const InContext scope(node_->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
  Pg([&] { maker_.Store(batch, position_ - first, slot); });
  slot->tts_tableOid = relid;
  return slot;
}

// For a run that has the same rows from the engine as the last, but may filter them by other values.
void EngineScan::Replay() {
  const bool only_goes_forward = (executor_flags_ & (EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)) == 0;
  if (restarts_ != 2 || !only_goes_forward || !ScanDirectionIsForward(node_->ss.ps.state->es_direction)) return;
  std::optional<ReplayIndex> index = ReplayIndex::For(node_);
  for (TupleTableSlot* row = nullptr; index && !TTS_EMPTY(row = NextInOrder());) {
    CheckForInterrupts();
    if (!index->Add(row, position_)) index.reset();
    ExecClearTuple(row);
    ResetExprContext(node_->ss.ps.ps_ExprContext);
  }
  position_ = -1;
  replay_index_ = std::move(index);
}

void EngineScan::Restart() {
  position_ = -1;
  must_find_outer_value_ = true;
  if (store_ && node_->ss.ps.chgParam == nullptr) return;
  const auto* node = reinterpret_cast<CustomScan*>(node_->ss.ps.plan);
  restarts_ += started_ ? 1 : 0;
  if (store_ && table_ && OriginalOf(node) == nullptr && !plan_.lookup && !HasOuterValues(node)) return Replay();
  if (restarts_ == 2) runs_before_replay_ = RunsBeforeReplay(node, plan_);
  if (runs_before_replay_ && static_cast<double>(restarts_) >= *runs_before_replay_) {
    DropReceivedRows();
    fallback_ = StartFallback(node_, executor_flags_ | EXEC_FLAG_REWIND);
    return;
  }
  for (PlanState* child : Each<PlanState>(node_->custom_ps)) {
    if (node_->ss.ps.chgParam != nullptr) Pg(UpdateChangedParamSet, child, node_->ss.ps.chgParam);
    if (child->chgParam == nullptr) Pg(ExecReScan, child);
  }
  DropReceivedRows();
  started_ = false;
  if (table_) table_->Forget();
}

void EngineScan::DropReceivedRows() {
  End();
  batch_ = {};
  received_ = 0;
}

void EngineScan::End() {
  stream_.reset();
  if (store_) store_->Clear();
}

void EngineScan::Close() {
  End();
  if (index_) index_->Close();
}

std::optional<FullRow> EngineScan::FindRow(uint64_t row) {
  if (!plan_.rows.full_rows) return std::nullopt;
  const size_t number_column = layouts_[0]->codecs.size();
  const uint64_t current = position_ - (received_ - batch_.rows);
  if (current < batch_.rows && batch_.columns[number_column].At<uint64_t>(current) == row)
    return FullRow{&batch_, current};
  if (auto found = batch_.rows > 0 ? FindInBatch(batch_, number_column, row) : std::nullopt) return found;
  const protocol::Batch* slice = store_ ? store_->SliceNumbered(row) : nullptr;
  return slice != nullptr ? FindInBatch(*slice, number_column, row) : std::nullopt;
}

protocol::QueryRequest::Reply EngineScan::Explain() {
  if (plan_.lookup) return {};
  protocol::QueryRequest request = Request(last_values_ ? *last_values_ : Evaluate(/*for_explain=*/true));
  request.explain = true;
  protocol::QueryRequest::Reply reply;
  try {
    reply = AskEngine(std::move(request), {});
  } catch (const Error& error) {
    if (error.code != sqlstate::kInternalError) throw;
    LogFallback(error);
    reply.plan = {"PostgreSQL runs it, since the engine cannot: " + error.detail};
  }
  if (!last_reports_.empty()) reply.scans = last_reports_;
  return reply;
}

}  // namespace firn
