#include "postgres/tiering/archive_run.h"

#include <list>

#include "common/text.h"
#include "postgres/bridge/sql.h"
#include "postgres/replication/publications.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/heap_copy.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/moves.h"
#include "postgres/tiering/swap.h"
#include "postgres/tiering/visibility_map.h"
#include "postgres/transaction/locks.h"

namespace firn {
namespace {

constexpr int64_t kFewChanges = 1000;
constexpr int kMostRounds = 10;
constexpr int kLookEveryMilliseconds = 50;

// Thrown to undo a partition's move, and look at the parent afresh.
struct StartAgain {};

// The parent as it is now, and what is left to do.
struct Survey {
  explicit Survey(const ArchiveRun& run) : partitions(RangePartitions::Of(run.parent)) {
    const RangePartition* own = partitions.Find(run.archive);
    is_attached = own != nullptr;
    attaches = run.attaches || is_attached;
    archived_to = is_attached ? own->to : partitions.key.Least();
    late_to = run.before;
    CheckArchive(partitions, run.archive, attaches);
    for (const RangePartition& range : partitions.ranges) {
      if (range.relid == run.archive) continue;
      if (range.to <= run.before && range.to != std::numeric_limits<int64_t>::max()) {
        due.push_back(range);
      } else if (attaches) {
        late_to = std::min(late_to, range.from);
      }
    }
  }

  RangePartitions partitions;
  std::vector<RangePartition> due;
  bool is_attached = false;
  bool attaches = false;
  int64_t archived_to = 0;
  int64_t late_to = 0;  // An attached archive cannot reach past a heap partition.
};

int64_t BytesOf(const std::vector<Oid>& leaves) {
  int64_t bytes = 0;
  for (const Oid leaf : leaves)
    bytes += DatumGetInt64(Pg([&] { return DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(leaf)); }));
  return bytes;
}

class Archiver {
 public:
  Archiver(const ArchiveRun& run, const InTransaction& in_transaction) : run_(run), in_transaction_(in_transaction) {}

  void Run() {
    for (bool is_done = false; !is_done;) {
      deadline_ = GetCurrentTimestamp() + run_.patience_micros;
      while (!TryStep(is_done)) {
        if (GetCurrentTimestamp() < deadline_) continue;
        throw Error(sqlstate::kLockNotAvailable, "other commands kept interrupting the move of a partition",
                    "The partition is still in place.",
                    "Try again when the table is not being altered, or raise give_up_after.");
      }
    }
  }

 private:
  // The survey has its own transaction, so that nothing holds a lock on the parent during a copy.
  bool TryStep(bool& is_done) {
    std::optional<Survey> survey;
    in_transaction_([&] { Prepare(survey.emplace(run_)); });
    reports_.clear();
    try {
      if (!survey->due.empty()) Vacuum(survey->due[0]);
      in_transaction_([&] {
        LockMoves(run_.parent);
        survey->due.empty() ? MoveRemainingRows(*survey) : MovePartition(*survey);
      });
    } catch (const StartAgain&) {
      return false;
    }
    in_transaction_([&] {
      for (const std::string& report : reports_) Notice(report);
    });
    is_done = survey->due.empty();
    return true;
  }

  void Prepare(const Survey& survey) {
    if (survey.due.empty() && survey.is_attached) late_rows_ = CountLateRows(survey.partitions, survey.late_to);
    for (const RangePartition& range : survey.due)
      std::ranges::for_each(LeavesOf(range.relid, AccessShareLock), CheckSource);
    if (!survey.attaches || survey.is_attached) return;
    CheckArchiveEndsBy(survey.partitions.key, run_.archive, survey.due.empty() ? survey.late_to : survey.due[0].to);
    CopyValidChecks(run_.parent, run_.archive);
  }

  // One leaf a transaction, so that DDL can wait for no lock but the one that MarkPagesVisible watches.
  void Vacuum(const RangePartition& partition) {
    std::vector<Oid> leaves;
    in_transaction_([&] { leaves = LeavesOf(partition.relid, AccessShareLock); });
    const TimestampTz start = GetCurrentTimestamp();
    for (const Oid leaf : leaves) {
      in_transaction_([&] {
        const OpenRelation heap(leaf, ShareUpdateExclusiveLock);
        if (!heap) throw StartAgain{};
        CheckSource(leaf);
        if (!MarkPagesVisible(heap.get())) throw StartAgain{};
      });
    }
    deadline_ += GetCurrentTimestamp() - start;
  }

  // The lock that VACUUM takes also ends an autovacuum, which the swap's short waits would not.
  void LockArchive(const Survey& survey) const {
    if (!OpenRelation(run_.archive, RowExclusiveLock)) throw StartAgain{};
    if (survey.attaches) Pg(LockRelationOid, run_.archive, ShareUpdateExclusiveLock);
  }

  // DDL on the parent holds the application up while it waits for us, and would keep us from the swap.
  void GiveWayToDdl(const std::vector<Oid>& locked) const {
    if (!TimestampDifferenceExceeds(last_look_, GetCurrentTimestamp(), kLookEveryMilliseconds)) return;
    last_look_ = GetCurrentTimestamp();
    if (IsWantedByDdl(locked)) throw StartAgain{};
  }

  void LockAndCompare(const Survey& before, Oid partition, const std::function<void()>& meanwhile) const {
    LockForSwap(run_.parent, partition, run_.archive, before.attaches, deadline_, meanwhile);
    const Survey now(run_);
    const bool is_same = now.attaches == before.attaches && now.archived_to == before.archived_to &&
                         now.partitions.default_partition == before.partitions.default_partition &&
                         (before.due.empty() ? now.due.empty() && now.late_to == before.late_to
                                             : !now.due.empty() && now.due[0] == before.due[0]);
    if (!is_same) throw StartAgain{};
  }

  void MovePartition(const Survey& survey) {
    const RangePartition& partition = survey.due[0];
    const std::vector<Oid> leaves = LeavesOf(partition.relid, ShareUpdateExclusiveLock);
    std::vector<Oid> locked = TreeOf(partition.relid, RowExclusiveLock);
    if (locked.empty()) throw StartAgain{};
    LockArchive(survey);
    locked.push_back(run_.archive);

    const std::string name = TableName(partition.relid);
    const int64_t heap_bytes = BytesOf(leaves);
    int64_t rows = 0;
    int64_t file_bytes = 0;
    try {
      std::list<HeapCopy> copies;
      const TimestampTz start = GetCurrentTimestamp();
      for (const Oid leaf : leaves) {
        CheckSource(leaf);
        copies.emplace_back(leaf, run_.archive, [&] { GiveWayToDdl(locked); });
      }
      deadline_ += GetCurrentTimestamp() - start;
      const auto catch_up = [&] {
        int64_t changes = 0;
        for (HeapCopy& copy : copies) changes += copy.CatchUp();
        return changes;
      };
      for (int round = 0; round < kMostRounds && catch_up() > kFewChanges; ++round) GiveWayToDdl(locked);
      LockAndCompare(survey, partition.relid, [&] {
        GiveWayToDdl(locked);
        catch_up();
      });
      catch_up();
      for (const HeapCopy& copy : copies) {
        rows += copy.rows();
        file_bytes += copy.file_bytes();
      }
    } catch (Error& error) {
      error.detail += (error.detail.empty() ? "Partition " : " Partition ") + name + " was not moved.";
      throw;
    }

    const auto publication = FindPublicationOf(partition.relid);
    ExecuteSql("DROP TABLE " + QualifiedName(partition.relid));
    reports_.push_back(std::format("archived partition {}: {} rows, {} bytes in heap, {} bytes in Iceberg", name, rows,
                                   heap_bytes, file_bytes));
    if (publication) reports_.push_back("subscribers of publication " + Quoted(*publication) + " keep those rows");
    if (survey.attaches) Extend(survey, partition.to);
    RecordMove(run_.parent, run_.archive);
  }

  void Extend(const Survey& survey, int64_t to) {
    MoveLate(survey, to);
    AttachArchive(run_.parent, run_.archive, to);
  }

  void MoveLate(const Survey& survey, int64_t to) {
    if (const int64_t rows = MoveLateRows(survey.partitions, to, run_.archive); rows > 0)
      reports_.push_back(
          std::format("archived {} late rows of partition {}", rows, TableName(survey.partitions.default_partition)));
  }

  void MoveRemainingRows(const Survey& survey) {
    if (!survey.attaches) {
      LockArchive(survey);
      return MoveLate(survey, survey.late_to);
    }
    if (survey.late_to <= survey.archived_to || (survey.is_attached && late_rows_ == 0)) return;
    LockArchive(survey);
    LockAndCompare(survey, InvalidOid, [&] { GiveWayToDdl({run_.archive}); });
    Extend(survey, survey.late_to);
    RecordMove(run_.parent, run_.archive);
  }

  const ArchiveRun& run_;
  const InTransaction& in_transaction_;
  TimestampTz deadline_ = 0;
  mutable TimestampTz last_look_ = 0;
  int64_t late_rows_ = 0;
  std::vector<std::string> reports_;
};

}  // namespace

void ArchivePartitions(const ArchiveRun& run, const InTransaction& in_transaction) {
  Archiver(run, in_transaction).Run();
}

void ListPartitionsToArchive(const ArchiveRun& run) {
  const Survey survey(run);
  for (const RangePartition& range : survey.due) {
    const std::vector<Oid> leaves = LeavesOf(range.relid, AccessShareLock);
    int64_t rows = 0;
    for (const Oid leaf : leaves) {
      CheckSource(leaf);
      rows += CountRows(leaf, [](TupleTableSlot*) { return true; });
    }
    Notice(std::format("would archive partition {}: {} rows, {} bytes", TableName(range.relid), rows, BytesOf(leaves)));
  }
  if (const int64_t late = CountLateRows(survey.partitions, survey.late_to); late > 0)
    Notice(std::format("would archive {} late rows of partition {}", late,
                       TableName(survey.partitions.default_partition)));
}

}  // namespace firn
