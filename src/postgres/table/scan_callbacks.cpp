// Scans that bypass the planner: COPY TO, ANALYZE, and the checks and rewrites of ALTER TABLE.

#include "postgres/ddl/rewrite.h"
#include "postgres/table/access_method.h"
#include "postgres/table/row_codec.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

class TableReader {
 public:
  TableReader(Relation relation, Snapshot snapshot) : relation_(relation), snapshot_(snapshot) {}

  bool Next(TupleTableSlot* slot) {
    if (!layout_) {
      // A rewrite reads with the attributes from before the change.
      const bool is_current = slot->tts_tupleDescriptor == RelationGetDescr(relation_);
      layout_ = is_current ? LayoutOf(relation_) : DeriveLayout(relation_, slot->tts_tupleDescriptor);
      Start(RewriteNeedsOneRowOnly(layout_->relid) ? " LIMIT 1" : "");
    }
    while (next_ == batch_.rows) {
      if (!call_ || !call_->ReceiveBatch(batch_)) {
        call_ = nullptr;
        ExecClearTuple(slot);
        return false;
      }
      next_ = 0;
    }
    MemoryContextReset(row_memory_.get());
    const InContext scope(row_memory_.get());
    FullRow{&batch_, next_++}.Store(*layout_, slot);
    return true;
  }

  void Restart() {
    layout_ = nullptr;
    batch_ = {};
    next_ = 0;
  }

  // ANALYZE samples blocks, and scales the rows it is told of by the share of blocks it asked for.
  // All of its blocks are taken as one here, which holds a sample of the whole table.
  bool StartSample(ReadStream* stream) {
    if (layout_) return false;
    double sampled_blocks = 0;
    BufferAccessStrategy strategy = nullptr;
    while (Pg(read_stream_next_block, stream, &strategy) != InvalidBlockNumber) ++sampled_blocks;
    layout_ = LayoutOf(relation_);
    const double blocks = Pg(RelationGetNumberOfBlocksInFork, relation_, MAIN_FORKNUM);
    live_rows = CountRows() * sampled_blocks / blocks;
    Start(std::format(" USING SAMPLE reservoir({} ROWS)", SampleSize()));
    return true;
  }

  double live_rows = 0;

 private:
  // ANALYZE's own rule, but for columns with a target of their own.
  static int SampleSize() { return 300 * std::max(default_statistics_target, 1); }

  protocol::QueryRequest Request() {
    return FullRowQuery(*layout_, ViewOf(relation_, *layout_, snapshot_, false), false);
  }

  void Start(const std::string& clause) {
    protocol::QueryRequest request = Request();
    request.sql += clause;
    call_ = std::make_unique<EngineCall>(std::move(request));
    call_->ReceiveReply<protocol::QueryRequest::Reply>();
  }

  double CountRows() {
    protocol::QueryRequest request = Request();
    request.sql = std::format("SELECT count(*) FROM {}('0')", protocol::kScanFunction);
    EngineCall call(std::move(request));
    call.ReceiveReply<protocol::QueryRequest::Reply>();
    int64_t count = 0;
    for (protocol::Batch batch; call.ReceiveBatch(batch);) count = batch.columns[0].At<int64_t>(0);
    return static_cast<double>(count);
  }

  Relation relation_;
  Snapshot snapshot_;
  LayoutPointer layout_;  // Set once the scan has started.
  std::unique_ptr<EngineCall> call_;
  protocol::Batch batch_;
  size_t next_ = 0;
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
  *live_rows = ReaderOf(scan).live_rows;
  return NextRow(scan, ForwardScanDirection, slot);
}

}  // namespace

void AddScanCallbacks(TableAmRoutine& routine) {
  routine.scan_begin = BeginScan;
  routine.scan_end = EndScan;
  routine.scan_getnextslot = NextRow;
  routine.scan_rescan = [](TableScanDesc scan, ScanKeyData*, bool, bool, bool, bool) { ReaderOf(scan).Restart(); };
  routine.scan_analyze_next_block = [](TableScanDesc scan, ReadStream* stream) {
    return Enter([&] { return ReaderOf(scan).StartSample(stream); });
  };
  routine.scan_analyze_next_tuple = NextSampleRow;
}

}  // namespace firn
