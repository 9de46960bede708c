#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "postgres/client/engine_call.h"
#include "postgres/executor/backend_calls.h"
#include "postgres/executor/buffer_scan.h"
#include "postgres/executor/replay.h"
#include "postgres/executor/result_stream.h"
#include "postgres/executor/row_maker.h"
#include "postgres/executor/row_store.h"
#include "postgres/pushdown/parameters.h"
#include "postgres/transaction/file_lookup.h"
#include "postgres/transaction/row_fetch.h"

namespace firn {

// Runs a plan node's EnginePlan. The request goes out with the first row asked for, so that a scan which is never
// reached costs nothing; it still sees the table as the statement's snapshot does.
class EngineScan : public RowHolder {
 public:
  struct Totals {
    uint64_t rows = 0;
    double milliseconds = 0;    // Spent waiting for the engine.
    int64_t pages = 0;          // That lookups have read.
    bool is_ruled_out = false;  // Each time that it ran, so that the engine was never asked.
    bool inserted = false;      // The rows went straight into a table.
  };

  EngineScan(CustomScanState* node, EnginePlan plan, int executor_flags);

  // The next row in the executor's direction, in the node's scan slot, which is empty at the end.
  TupleTableSlot* Next();
  // Set once Next has given no row because of a fault of the engine's, or since that has no work. The node's rows then
  // come from this plan.
  PlanState* fallback() const { return fallback_; }
  // For EvalPlanQual: whether the engine would have returned this version of a row.
  bool Recheck(TupleTableSlot* row) { return !table_ || table_->MeetsPushedConditions(row); }

  void Restart();
  void End();
  void Close();
  void Mark() { mark_ = position_; }
  void Restore() { position_ = mark_; }

  // Says that all rows go into one table, which allows a direct insert (direct_insert.h). `find` is called when the
  // scan starts, and gives that table or InvalidOid.
  void OfferInsert(std::function<Oid()> find) { find_target_ = std::move(find); }

  std::optional<FullRow> FindRow(uint64_t row) override;

  // The engine's plan and file counts, without running anything.
  protocol::QueryRequest::Reply Explain();
  const Totals& totals() const { return totals_; }
  int64_t computed_calls() const { return calls_ ? calls_->computed() : 0; }
  const EnginePlan& plan() const { return plan_; }

 private:
  std::vector<ParameterValues> Evaluate(bool for_explain) const;
  protocol::QueryRequest Request(const std::vector<ParameterValues>& values) const;
  // Sends the request. Returns false if the engine failed and the fallback plan has taken over.
  bool Start();
  void StartLookup();
  bool IsRuledOut(const protocol::QueryRequest& request) const;
  // Returns once the first rows have come.
  protocol::QueryRequest::Reply Send(protocol::QueryRequest request);
  bool FallBack(const Error& error);
  // Sends the request again without the shortcut, if the statement may not remove whole files.
  protocol::QueryRequest::Reply SendAndRemoveWholeFiles(protocol::QueryRequest request);
  void AddBufferedRowsTo(protocol::QueryRequest& request) const;
  bool ReadsBuffer(size_t scan) const;
  void LookAhead();
  // The row after or before `position_`.
  TupleTableSlot* NextInOrder();
  void Replay();
  void DropReceivedRows();
  TupleTableSlot* NextBufferedRow();
  bool ReceiveBatch();
  void TakeBatch();
  // Runs `work`, and adds its time to the totals.
  auto Timed(const auto& work);

  CustomScanState* const node_;
  const EnginePlan plan_;
  const int executor_flags_;
  const std::vector<SharedLayout> layouts_;
  List* parameters_;  // ExprStates.
  const RowMaker maker_;
  std::optional<BackendCalls> calls_;
  std::optional<RowStore> store_;         // For a scan that is read again, or backward, or whose rows are fetched late.
  std::optional<IndexConditions> index_;  // For a lookup, as is the next.
  std::optional<TombstoneFilter> tombstones_;
  std::optional<BufferScan> table_;  // For a scan of one table.
  const bool is_proven_empty_;
  std::function<Oid()> find_target_;

  int64_t restarts_ = 0;  // With other values of outer rows.
  std::optional<double> runs_before_replay_;
  std::optional<ReplayIndex> replay_index_;
  bool must_find_outer_value_ = false;
  bool started_ = false;
  bool may_have_had_effects_ = false;  // Inputs have run that must not run again in a fallback.
  PlanState* fallback_ = nullptr;
  std::optional<ResultStream> stream_;
  protocol::Batch batch_;  // The last one received.
  uint64_t received_ = 0;
  int64_t position_ = -1;  // Of the current row, from -1 on. Buffered rows come after those received.
  int64_t mark_ = -1;
  bool slot_has_all_columns_ = false;

  std::optional<std::vector<ParameterValues>> last_values_;
  std::vector<protocol::ScanReport> last_reports_;
  Totals totals_;
};

}  // namespace firn
