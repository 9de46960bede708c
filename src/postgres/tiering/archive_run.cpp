#include "postgres/tiering/archive_run.h"

#include <list>

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/replication/publications.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/attach_archive.h"
#include "postgres/tiering/common_owner.h"
#include "postgres/tiering/giving_way.h"
#include "postgres/tiering/heap_copy.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/moves.h"
#include "postgres/tiering/swap_locks.h"
#include "postgres/tiering/visibility_map.h"

namespace firn {
namespace {

constexpr int64_t kFewChanges = 1000;
constexpr int kMostRounds = 10;
constexpr int kMostInterruptions = 10;
constexpr int kCheckEveryMilliseconds = 50;

// The parent's partitions as they are now, and what the run has yet to move.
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
  std::vector<RangePartition> due;  // The partitions that end by the cutoff, oldest first.
  bool is_attached = false;
  bool attaches = false;
  int64_t archived_to = 0;  // The attached archive's upper bound.
  // Rows of the default partition before this are late. It is the cutoff, or the start of the first partition that
  // remains if that is earlier and the archive is to be attached: their ranges must not overlap.
  int64_t late_to = 0;
};

int64_t BytesOf(const std::vector<Oid>& leaves) {
  int64_t bytes = 0;
  for (const Oid leaf : leaves)
    bytes += DatumGetInt64(Pg([&] { return DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(leaf)); }));
  return bytes;
}

Error LockWaitExpired() {
  return {sqlstate::kLockNotAvailable,
          "could not lock the table to archive, one of its partitions, or its archive",
          {},
          "End the transaction that has the lock, which pg_locks shows, or raise give_up_after."};
}

// A lock timeout that ends at the deadline. It allows a short wait even after that, since 0 would mean no timeout.
int MillisecondsUntil(TimestampTz deadline) {
  const int64_t left = (deadline - GetCurrentTimestamp()) / 1000;
  return static_cast<int>(std::clamp<int64_t>(left, ShortWaitMilliseconds(), std::numeric_limits<int>::max()));
}

class Archiver {
 public:
  Archiver(const ArchiveRun& run, const InTransaction& in_transaction) : run_(run), in_transaction_(in_transaction) {}

  bool Run() {
    bool is_done = false;
    while (!is_done) {
      deadline_ = GetCurrentTimestamp() + run_.lock_wait_micros;
      int interruptions = 0;
      while (!TryStep(is_done)) {
        if (has_worked_) ++interruptions;
        if (interruptions == kMostInterruptions) {
          throw Error(sqlstate::kLockNotAvailable, "other commands kept interrupting the move of a partition",
                      "The partition is still in place.", "Try again when the table is not being altered or vacuumed.");
        }
        if (GetCurrentTimestamp() >= deadline_) throw LockWaitExpired();
        if (!has_worked_) PauseAfterWaitOf(ShortWaitMilliseconds());
      }
    }
    return has_moved_;
  }

 private:
  // Moves the oldest partition that is due, or else the late rows, and then sets `is_done`. Returns false if it has to
  // start again. The survey locks the parent, so it has its own transaction: that lock must not last through the copy.
  bool TryStep(bool& is_done) {
    std::optional<Survey> survey;
    std::vector<Oid> leaves;
    has_worked_ = false;
    reports_.clear();
    try {
      InNewTransaction([&] {
        Prepare(survey.emplace(run_));
        if (!survey->due.empty()) leaves = LeavesOf(survey->due[0].relid, AccessShareLock);
      });
      for (const Oid leaf : leaves) InNewTransaction([&] { Vacuum(leaf); });
      InNewTransaction([&] {
        if (survey->due.empty()) {
          MoveRemainingRows(*survey);
        } else {
          MovePartition(*survey);
        }
      });
    } catch (const StartAgain&) {
      return false;
    }
    in_transaction_([&] {
      for (const std::string& report : reports_) Notice(report);
      if (reports_.empty()) return;
      Log(std::format("moved rows of table {} to archive {}: {}", QualifiedName(run_.parent),
                      QualifiedName(run_.archive), Join(reports_, "; ")));
    });
    has_moved_ |= !reports_.empty();
    is_done = survey->due.empty();
    return true;
  }

  // A long wait for one lock while holding another could deadlock, so a wait in `work` soon ends in StartAgain.
  void InNewTransaction(const std::function<void()>& work) const {
    in_transaction_([&] { WaitingAtMost(ShortWaitMilliseconds(), work); });
  }

  // Takes a transaction's first table lock. It blocks no user of a table yet, so this wait may last until the deadline.
  // It must be long: PostgreSQL cancels an autovacuum only for a backend that has waited deadlock_timeout.
  void LockFirst(Oid relid, LOCKMODE mode) const {
    WaitingAtMost(MillisecondsUntil(deadline_), [&] {
      LockMoves(run_.parent);
      if (!OpenRelation(relid, mode)) throw StartAgain{};
    });
  }

  // The deadline limits waiting for locks, not vacuuming or copying, so it moves by the time that `work` takes.
  void Work(const std::function<void()>& work) {
    has_worked_ = true;
    const AtExit extend([this, start = GetCurrentTimestamp()] { deadline_ += GetCurrentTimestamp() - start; });
    work();
  }

  void Prepare(const Survey& survey) {
    if (survey.due.empty() && survey.is_attached) late_rows_ = CountLateRows(survey.partitions, survey.late_to);
    for (const RangePartition& range : survey.due)
      std::ranges::for_each(LeavesOf(range.relid, AccessShareLock), CheckSource);
    if (!survey.attaches || survey.is_attached) return;
    AsCommonOwner(run_.parent, run_.archive, [&] {
      CheckDefaultPartitionsOwner(survey.partitions);
      CheckArchiveEndsBy(survey.partitions.key, run_.archive, survey.due.empty() ? survey.late_to : survey.due[0].to);
      CopyValidChecks(run_.parent, run_.archive);
    });
  }

  void Vacuum(Oid leaf) {
    LockFirst(leaf, ShareUpdateExclusiveLock);
    CheckSource(leaf);
    const OpenRelation heap(leaf, NoLock);
    if (HasManyPagesNotAllVisible(heap.get())) Work([&] { MarkPagesVisible(heap.get()); });
  }

  // Changing an attached archive's bound will need AccessExclusiveLock, which the swap's short waits would not get
  // during the archive's maintenance. So wait for that to end now, and keep it out with VACUUM's own lock.
  void LockArchive(const Survey& survey) const {
    LockFirst(run_.archive, survey.attaches ? ShareUpdateExclusiveLock : RowExclusiveLock);
    Pg(LockRelationOid, run_.archive, RowExclusiveLock);
  }

  static void GiveWay(const SwapLocks& swap) {
    if (MustGiveWay(swap.tables())) throw StartAgain{};
  }

  void GiveWayNowAndThen(const SwapLocks& swap) {
    if (!TimestampDifferenceExceeds(last_check_, GetCurrentTimestamp(), kCheckEveryMilliseconds)) return;
    last_check_ = GetCurrentTimestamp();
    GiveWay(swap);
  }

  // Takes the swap's locks, and throws StartAgain if the partitions no longer match `before`. It gives way before each
  // try: queueing for a lock while its holder waits for us closes a cycle, and the holder could be the victim.
  void LockAndCompare(const Survey& before, const SwapLocks& swap, const std::function<void()>& meanwhile) const {
    GiveWay(swap);
    swap.Take(deadline_, [&] {
      run_.check_is_wanted();
      meanwhile();
      GiveWay(swap);
    });
    // The worker that runs policies counts as an autovacuum, which any backend that waits for the swap would cancel.
    // PostgreSQL spares one with this flag.
    SetProcessFlag(PROC_VACUUM_FOR_WRAPAROUND, true);
    const Survey now(run_);
    const bool has_same_work = before.due.empty() ? now.due.empty() && now.late_to == before.late_to
                                                  : !now.due.empty() && now.due[0] == before.due[0];
    const bool is_same = now.attaches == before.attaches && now.archived_to == before.archived_to &&
                         now.partitions.default_partition == before.partitions.default_partition && has_same_work;
    if (!is_same) throw StartAgain{};
  }

  void MovePartition(const Survey& survey) {
    const RangePartition& partition = survey.due[0];
    LockArchive(survey);
    const std::vector<Oid> leaves = LeavesOf(partition.relid, ShareUpdateExclusiveLock);
    if (TreeOf(partition.relid, RowExclusiveLock).empty()) throw StartAgain{};
    const SwapLocks swap(run_.parent, partition.relid, run_.archive, survey.attaches);

    const std::string name = TableName(partition.relid);
    const int64_t heap_bytes = BytesOf(leaves);
    int64_t rows = 0;
    int64_t file_bytes = 0;
    try {
      std::list<HeapCopy> copies;
      const auto catch_up = [&] {
        int64_t changes = 0;
        for (HeapCopy& copy : copies) changes += copy.CatchUp();
        return changes;
      };
      Work([&] {
        for (const Oid leaf : leaves) {
          CheckSource(leaf);
          copies.emplace_back(leaf, run_.archive, [&] { GiveWayNowAndThen(swap); });
        }
        for (int round = 0; round < kMostRounds && catch_up() > kFewChanges; ++round) GiveWayNowAndThen(swap);
      });
      LockAndCompare(survey, swap, catch_up);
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
    if (survey.attaches) ExtendArchive(survey, partition.to);
    RecordMove(run_.parent, run_.archive);
  }

  // The default partition may hold no row in another partition's range, so the late rows move first.
  void ExtendArchive(const Survey& survey, int64_t to) {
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
      MoveLate(survey, survey.late_to);
      return;
    }
    if (survey.late_to <= survey.archived_to || (survey.is_attached && late_rows_ == 0)) return;
    LockArchive(survey);
    LockAndCompare(survey, SwapLocks(run_.parent, InvalidOid, run_.archive, /*changes_bound=*/true), [] {});
    ExtendArchive(survey, survey.late_to);
    RecordMove(run_.parent, run_.archive);
  }

  const ArchiveRun& run_;
  const InTransaction& in_transaction_;
  TimestampTz deadline_ = 0;
  TimestampTz last_check_ = 0;
  bool has_worked_ = false;  // This attempt got as far as vacuuming or copying.
  bool has_moved_ = false;
  int64_t late_rows_ = 0;
  std::vector<std::string> reports_;
};

}  // namespace

bool ArchivePartitions(const ArchiveRun& run, const InTransaction& in_transaction) {
  return Archiver(run, in_transaction).Run();
}

void WithLockWaitLimit(const ArchiveRun& run, const std::function<void()>& work) {
  try {
    WaitingAtMost(MillisecondsUntil(GetCurrentTimestamp() + run.lock_wait_micros), work);
  } catch (const StartAgain&) {
    throw LockWaitExpired();
  }
}

bool ListPartitionsToArchive(const ArchiveRun& run) {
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
  const int64_t late = CountLateRows(survey.partitions, survey.late_to);
  if (late > 0)
    Notice(std::format("would archive {} late rows of partition {}", late,
                       TableName(survey.partitions.default_partition)));
  return late > 0 || !survey.due.empty();
}

}  // namespace firn
