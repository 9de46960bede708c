// Scans that bypass the planner: COPY TO, ANALYZE, the checks and rewrites of ALTER TABLE, and subscriptions.

#include <deque>

#include <random>
#include "common/text.h"
#include "postgres/access/apply_worker.h"
#include "postgres/access/callbacks.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/ddl/file_rewrite.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/ddl/unfilled.h"
#include "postgres/ddl/validation.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/refs.h"
#include "postgres/table/remote_table.h"
#include "postgres/table/row_codec.h"
#include "postgres/table/statement_context.h"
#include "postgres/transaction/emptying.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

class TableReader {
 public:
  TableReader(Relation relation, Snapshot snapshot)
      : relation_(relation), snapshot_(snapshot), is_apply_search_(BeginRowSearch(relation, snapshot)) {
    // A write buffer fits the files only under one MVCC snapshot. COPY takes its own before it waits for the table's
    // lock.
    const bool is_mvcc = snapshot != nullptr && IsMVCCSnapshot(snapshot);
    if (is_mvcc ? !IsolationUsesXactSnapshot() && WasResetSince(RelationGetRelid(relation), snapshot)
                : HasHeap(relation))
      snapshot_ = own_snapshot_ = Pg([] { return RegisterSnapshot(GetLatestSnapshot()); });
  }

  // After an error, the abort does this instead.
  void End() const { UnregisterSnapshot(own_snapshot_); }

  bool Next(TupleTableSlot* slot) {
    if (!layout_) {
      // A rewrite reads with the attributes from before the change.
      const bool is_current = slot->tts_tupleDescriptor == RelationGetDescr(relation_);
      layout_ = is_current ? LayoutOf(relation_) : DeriveLayout(relation_, slot->tts_tupleDescriptor);
      if (IsAlteringTable()) CheckInitialDefaults(*layout_, slot->tts_tupleDescriptor);
      if (TakeBufferForRewrite(*layout_)) GiveUpBuffer(relation_, slot->tts_tupleDescriptor);
      if (TakeFilesForRewrite(layout_->relid)) GiveUpFiles(*layout_);
      if (IsAlteringTable()) unfilled_ = ColumnsToFill(*layout_, slot->tts_tupleDescriptor);
      ChooseBranches();
    }
    while (next_ == batch_.rows) {
      next_ = 0;
      if (call_ && call_->ReceiveBatch(batch_)) continue;
      batch_ = {};
      call_ = nullptr;
      if (NextBufferedRow(slot)) return true;
      if (!StartNextBranch()) {
        if (is_apply_search_) WarnOfMissingRow(relation_);
        ExecClearTuple(slot);
        return false;
      }
    }
    MemoryContextReset(row_memory_.get());
    const InContext scope(row_memory_.get());
    FullRow{&batch_, next_++}.Store(*layout_, slot);
    FillColumns(unfilled_, slot);
    return true;
  }

  void Restart() {
    layout_ = nullptr;
    call_ = nullptr;
    batch_ = {};
    next_ = 0;
    buffered_.clear();
  }

  // ANALYZE samples blocks, and divides the live rows that it is told of by the share of blocks that it sampled. An
  // Iceberg table has no blocks, so the first returns a sample of the whole table, and RowsInSampledBlocks makes the
  // division come out right. All connections share the statistics, so the sample is of main, whatever firn.branch says.
  bool SampleBlocks(double count) {
    if (!layout_) {
      layout_ = LayoutOf(relation_);
      blocks_ = Pg(RelationGetNumberOfBlocksInFork, relation_, MAIN_FORKNUM);
    }
    sampled_blocks_ += count;
    return count > 0;
  }

  bool NextOfSample(TupleTableSlot* slot) {
    try {
      if (!is_sampling_) {
        is_sampling_ = true;
        rows_ = CountRows();
        const int file_rows = layout_->is_tiered() ? SampleHeap() : SampleSize();
        // In the order of the files, from which ANALYZE works out each column's correlation.
        Start(RequestForSample(), std::format(" USING SAMPLE reservoir({} ROWS) ORDER BY {}, file_row_number",
                                              file_rows, protocol::kFileIndexSql));
      }
      return Next(slot);
    } catch (Error& error) {
      error.message = "could not analyze Iceberg table " + TableName(layout_->relid) + ": " + error.message;
      // One table does not stop the ANALYZE of a whole database.
      if (!CurrentStatement().vacuums_database) throw;
      // With no sample, ANALYZE keeps the columns' statistics.
      Tell(WARNING, error);
      call_ = nullptr;
      rows_ = static_cast<double>(NewestPointer(layout_->relid).rows);
      return false;
    }
  }

  double RowsInSampledBlocks() const { return rows_ * sampled_blocks_ / blocks_; }

 private:
  // As many rows as ANALYZE wants at the default statistics target. A column's own target is ignored.
  static int SampleSize() { return 300 * std::max(default_statistics_target, 1); }

  // A scan that validates a constraint reads every branch (ddl/validation.h). Any other reads the connection's.
  void ChooseBranches() {
    is_validating_ = CurrentStatement().validates;
    if (is_validating_) RequireNewestRemoteState(layout_->relid);
    branches_.assign(1, is_validating_ ? "" : LayoutOf(relation_)->branch);
    if (!is_validating_ || RewriteCopiesRows(layout_->relid)) return;
    for (const TableRef& ref : RefsOf(VisibleLocation(*layout_, nullptr))) {
      if (ref.is_branch) branches_.push_back(ref.name);
    }
  }

  bool StartNextBranch() {
    if (is_validating_) NoteValidatedBranch(branches_.empty() ? "" : branches_.front());
    if (branches_.empty() || (RewriteNeedsNoRow(layout_->relid) && !layout_->is_tiered())) return false;
    const std::string branch = branches_.front();
    branches_.erase(branches_.begin());
    protocol::QueryRequest request = Request(branch);
    // Main was validated first, so skip the files that the branch shares with it. Not if this transaction or a write
    // buffer may have deleted rows: main's scan left those out, and the branch may still have them.
    if (is_validating_ && !branch.empty() && !layout_->options.write_buffer &&
        !HasPendingChanges(layout_->relid, /*removals_only=*/true))
      request.scans[0].changed_since = Request("").scans[0].view.metadata_location;
    Start(std::move(request), RewriteNeedsOneRowOnly(layout_->relid) ? " LIMIT 1" : "");
    if (!branch.empty() || !layout_->options.write_buffer) return true;
    ForEachBufferedRow(relation_, snapshot_, [&](HeapTuple tuple) {
      buffered_.push_back(tuple->t_self);
      return layout_->is_tiered() || !RewriteNeedsOneRowOnly(layout_->relid);
    });
    return true;
  }

  bool NextBufferedRow(TupleTableSlot* slot) {
    if (buffered_.empty()) return false;
    if (TableRewrite* rewrite = layout_->is_tiered() ? FindRewrite(layout_->relid) : nullptr)
      rewrite->reads_heap = true;
    MemoryContextReset(row_memory_.get());
    const InContext scope(row_memory_.get());
    StoreBufferedRow(*layout_, CopyTuple(relation_, buffered_.front()), slot);
    buffered_.pop_front();
    return true;
  }

  // Takes the heap's share of the sample from evenly spaced pages, and adds its rows to those counted. Returns the
  // files' share.
  int SampleHeap() {
    const BlockNumber blocks = HeapBlocks(relation_);
    const BlockNumber stride = blocks / SampleSize() + 1;
    std::vector<ItemPointerData> seen;
    for (BlockNumber block = 0; block < blocks; block += stride) {
      const auto note = [&](HeapTuple tuple) {
        seen.push_back(tuple->t_self);
        return true;
      };
      ScanHeap(relation_, snapshot_, HeapScan::kRows, note, block, block + 1);
    }
    const double heap_rows = static_cast<double>(seen.size()) * stride;
    rows_ += heap_rows;
    const int share = static_cast<int>(SampleSize() * heap_rows / std::max(rows_, 1.0));
    std::ranges::sample(seen, std::back_inserter(buffered_), share, std::mt19937(blocks));
    return std::max(SampleSize() - share - 1, 1);  // ANALYZE would sort a full sample by TIDs, which files' rows lack.
  }

  // A buffer that is too large for the engine is sampled by its first rows.
  protocol::QueryRequest RequestForSample() {
    protocol::QueryRequest request = Request("");
    if (!layout_->options.write_buffer || layout_->is_tiered()) return request;
    std::vector<AttrNumber> attnums;
    std::ranges::transform(layout_->codecs, std::back_inserter(attnums), &Codec::number);
    int64_t budget = BufferedRowsBudget();
    AddBufferedRows(relation_, *layout_, snapshot_, attnums, budget, request.scans[0].view);
    return request;
  }

  protocol::QueryRequest Request(const std::string& branch) {
    if (is_apply_search_)
      return FullRowQuery(*layout_, ViewOf(relation_, *layout_, snapshot_, /*numbered=*/true), true);
    return FullRowQuery(*layout_, ViewOfBranch(relation_, *layout_, snapshot_, branch), false);
  }

  void Start(protocol::QueryRequest request, const std::string& clause) {
    request.sql += clause;
    call_ = StartQuery(std::move(request));
  }

  double CountRows() {
    protocol::QueryRequest request = Request("");
    int64_t buffered = 0;
    if (layout_->options.write_buffer && !layout_->is_tiered())
      ForEachBufferedRow(relation_, snapshot_, [&](HeapTuple) { return ++buffered > 0; });
    request.sql = std::format("SELECT count(*) FROM {}('0')", protocol::kScanFunction);
    const auto call = StartQuery(std::move(request));
    int64_t count = 0;
    for (protocol::Batch batch; call->ReceiveBatch(batch);) count = batch.columns[0].At<int64_t>(0);
    return static_cast<double>(count + buffered);
  }

  Relation relation_;
  Snapshot snapshot_;
  Snapshot own_snapshot_ = nullptr;
  bool is_apply_search_;
  SharedLayout layout_;  // Set once the scan has started.
  double rows_ = 0;
  double blocks_ = 0;
  double sampled_blocks_ = 0;
  bool is_sampling_ = false;
  bool is_validating_ = false;
  std::vector<std::string> branches_;  // Those still to be read; main has no name.
  std::unique_ptr<EngineCall> call_;
  protocol::Batch batch_;
  size_t next_ = 0;
  std::vector<AttrNumber> unfilled_;      // New columns whose default the files cannot give.
  std::deque<ItemPointerData> buffered_;  // They follow the rows of the files.
  OwnedContext row_memory_;
};

struct Scan {
  TableScanDescData base;
  MemoryContext memory;  // Owns the scan and its reader, and goes with its parent after an error.
  TableReader* reader;
};

TableReader& ReaderOf(TableScanDesc scan) { return *reinterpret_cast<Scan*>(scan)->reader; }

TableScanDesc BeginScan(Relation relation, Snapshot snapshot, int key_count, ScanKeyData* /*keys*/,
                        ParallelTableScanDesc parallel, uint32 flags) {
  MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pg_firn scan", ALLOCSET_SMALL_SIZES);
  auto* scan = static_cast<Scan*>(MemoryContextAllocZero(memory, sizeof(Scan)));
  scan->base.rs_rd = relation;
  scan->base.rs_snapshot = snapshot;
  scan->base.rs_flags = flags;
  scan->memory = memory;
  scan->reader = Enter([&] {
    if (key_count > 0 || parallel != nullptr) {
      throw Error(sqlstate::kFeatureNotSupported, "this kind of scan is not supported on Iceberg tables");
    }
    return GiveTo(memory, std::make_unique<TableReader>(relation, snapshot));
  });
  return &scan->base;
}

void EndScan(TableScanDesc scan) {
  ReaderOf(scan).End();
  if ((scan->rs_flags & SO_TEMP_SNAPSHOT) != 0) UnregisterSnapshot(scan->rs_snapshot);
  MemoryContextDelete(reinterpret_cast<Scan*>(scan)->memory);
}

bool NextRow(TableScanDesc scan, ScanDirection direction, TupleTableSlot* slot) {
  return Enter([&] {
    if (ScanDirectionIsBackward(direction)) {
      throw Error(sqlstate::kFeatureNotSupported, "this scan of an Iceberg table cannot run backward");
    }
    return ReaderOf(scan).Next(slot);
  });
}

bool NextSampleRow(TableScanDesc scan, TransactionId /*oldest*/, double* live_rows, double* /*dead_rows*/,
                   TupleTableSlot* slot) {
  const bool found = Enter([&] { return ReaderOf(scan).NextOfSample(slot); });
  *live_rows = ReaderOf(scan).RowsInSampledBlocks();
  return found;
}

}  // namespace

void AddScanCallbacks(TableAmRoutine& routine) {
  routine.scan_begin = BeginScan;
  routine.scan_end = EndScan;
  routine.scan_getnextslot = NextRow;
  routine.scan_rescan = [](TableScanDesc scan, ScanKeyData*, bool, bool, bool, bool) { ReaderOf(scan).Restart(); };
  routine.scan_analyze_next_block = [](TableScanDesc scan, auto... blocks) {
    return Enter([&] { return ReaderOf(scan).SampleBlocks(TakeSampledBlocks(blocks...)); });
  };
  routine.scan_analyze_next_tuple = NextSampleRow;
}

}  // namespace firn
