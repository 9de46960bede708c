#include "postgres/tiering/archive_run.h"

#include <list>

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/keys/index_key.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/replication/publications.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/remote_table.h"
#include "postgres/tiering/archive_indexes.h"
#include "postgres/tiering/attach_archive.h"
#include "postgres/tiering/common_owner.h"
#include "postgres/tiering/giving_way.h"
#include "postgres/tiering/heap_copy.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/moves.h"
#include "postgres/tiering/references.h"
#include "postgres/tiering/survey.h"
#include "postgres/tiering/swap_locks.h"
#include "postgres/tiering/visibility_map.h"

namespace firn {
namespace {

constexpr int64_t kFewChanges = 1000;
constexpr int kMostRounds = 10;
constexpr int kMostInterruptions = 10;
constexpr int kCheckEveryMilliseconds = 50;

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
      if (lacks_foreign_keys_) InNewTransaction([&] { GiveForeignKeys(*survey); });
      if (survey->attaches_first_time()) InNewTransaction([&] { ValidateForeignKeys(); });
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
      if (IsRemote(run_.archive)) RemoteStateOf(run_.archive);  // Loading it publishes the rows that have been moved.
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
    Obstacles obstacles;
    FindArchiveObstacles(survey.partitions, run_.archive, survey.kind(), obstacles);
    // Only the first step looks at them all, or a run would take time for the square of their number.
    for (const RangePartition& range : survey.due | std::views::take(has_moved_ ? 1 : std::ssize(survey.due)))
      FindPartitionObstacles(range.relid, run_.archive, obstacles);
    obstacles.ThrowIfAny();
    if (survey.due.empty() && (survey.is_attached || SwapsForLateRows(survey)))
      late_rows_ = CountLateRows(survey.partitions, survey.late_to);
    if (survey.attaches_first_time()) PrepareAttachment(survey);
    lacks_foreign_keys_ = survey.attaches_first_time() && !MissingForeignKeys(run_.parent, run_.archive).empty();
    has_only_parents_keys_ = survey.attaches && HasOnlyParentsKeys(run_.parent, run_.archive);
  }

  void PrepareAttachment(const Survey& survey) {
    AsCommonOwner(run_.parent, run_.archive, [&] {
      CheckDefaultPartitionsOwner(survey.partitions);
      CheckArchiveEndsBy(survey.partitions.key, run_.archive, survey.next_bound());
      CheckMayCopy(MissingForeignKeys(run_.parent, run_.archive));
      CopyValidChecks(run_.parent, run_.archive);
    });
    if (!LacksParentsIndexes(run_.parent, run_.archive)) return;
    Pg(LockRelationOid, run_.archive, AccessExclusiveLock);
    Work([&] { CopyIndexes(run_.parent, run_.archive); });
  }

  // Adding a foreign key keeps writers out of the referenced table, so it gets a swap and a transaction of its own.
  void GiveForeignKeys(const Survey& survey) const {
    LockArchive(survey);
    LockAndCompare(survey, LocksFor(survey, InvalidOid), [] {});
    AsCommonOwner(run_.parent, run_.archive, [&] { CopyForeignKeys(run_.parent, run_.archive); });
  }

  void ValidateForeignKeys() {
    for (const ForeignKey& key : ForeignKeysToValidate(run_.parent, run_.archive)) {
      LockFirst(run_.archive, ShareUpdateExclusiveLock);
      Work([&] {
        RunUntilLockIsWanted({run_.archive}, [&] {
          AsCommonOwner(run_.parent, run_.archive, [&] { ValidateForeignKey(run_.archive, key); });
        });
      });
    }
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
    if (IsRemote(run_.archive)) RemoteStateOf(run_.archive).is_kept = RemoteStateOf(run_.archive).is_move = true;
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
    CheckArchive(now.partitions, run_.archive, now.kind());
    const bool has_same_work = before.due.empty() ? now.due.empty() && now.late_to == before.late_to
                                                  : !now.due.empty() && now.due[0] == before.due[0];
    const bool is_same = now.attaches == before.attaches && now.archived_to == before.archived_to &&
                         now.partitions.default_partition == before.partitions.default_partition && has_same_work;
    if (!is_same) throw StartAgain{};
    if (has_only_parents_keys_ && !HasOnlyParentsKeys(run_.parent, run_.archive)) throw StartAgain{};
  }

  // `partition`, if there is one, is to be dropped.
  SwapLocks LocksFor(const Survey& survey, Oid partition) const {
    // No snapshot governs what a query sees of a remote archive, so none may be under way.
    SwapLocks swap(run_.parent, partition, run_.archive, survey.attaches || IsRemote(run_.archive));
    if (survey.attaches_first_time() || HasSeparateForeignKey(survey)) swap.AddKeyTables();
    return swap;
  }

  // A DELETE on the referenced table then looks for referring rows in the parent and in the archive, by one query each.
  // Rows that moved between the two would be missed, so the swap must lock that table.
  bool HasSeparateForeignKey(const Survey& survey) const {
    return !survey.attaches && !ForeignKeysOf(run_.archive).empty();
  }

  bool SwapsForLateRows(const Survey& survey) const { return HasSeparateForeignKey(survey) || IsRemote(run_.archive); }

  // For rows that are about to move from [from, to). The parent's keys hold among its rows, and include the partition
  // column, so only a row of the archive in that range could collide. An attached archive has none.
  KeyCheck KeyCheckFor(const Survey& survey, int64_t from, int64_t to) const {
    if (!has_only_parents_keys_) return KeyCheck::kNeeded;
    if (survey.is_attached || !HasKey(OpenRelation(run_.archive, NoLock).get())) return KeyCheck::kNotNeeded;
    LockAllKeys(run_.archive, /*wait=*/true);  // So that it gets none before it is attached.
    bool overlaps = false;
    AsOwner(run_.archive, [&] { overlaps = HasRowsBetween(survey.partitions.key, run_.archive, from, to); });
    return overlaps ? KeyCheck::kNeeded : KeyCheck::kNotNeeded;
  }

  KeyCheck KeyCheckForLateRows(const Survey& survey) const {
    const KeyCheck keys = KeyCheckFor(survey, survey.partitions.key.Least(), survey.next_bound());
    return keys == KeyCheck::kNeeded && has_only_parents_keys_ ? KeyCheck::kByLookups : keys;
  }

  void MovePartition(const Survey& survey) {
    const RangePartition& partition = survey.due[0];
    LockArchive(survey);
    const std::vector<Oid> leaves = LeavesOf(partition.relid, ShareUpdateExclusiveLock);
    if (TreeOf(partition.relid, RowExclusiveLock).empty()) throw StartAgain{};
    const SwapLocks swap = LocksFor(survey, partition.relid);
    const KeyCheck keys = KeyCheckFor(survey, partition.from, partition.to);
    const KeyCheck late_keys = KeyCheckForLateRows(survey);
    std::vector<Oid> watched = leaves;
    if (survey.attaches) watched.push_back(run_.archive);
    const HeapCopy::Pauses pauses{[&] { GiveWayNowAndThen(swap); },
                                  [&](const std::function<void()>& step) { RunUntilLockIsWanted(watched, step); }};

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
          copies.emplace_back(leaf, run_.archive, keys, pauses);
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

    const auto publication = survey.attaches ? std::nullopt : FindPublicationOf(partition.relid);
    if (survey.attaches) DropReferencesTo(partition.relid);
    ExecuteSql("DROP TABLE " + QualifiedName(partition.relid));
    reports_.push_back(std::format("archived partition {}: {} rows, {} bytes in heap, {} bytes in Iceberg", name, rows,
                                   heap_bytes, file_bytes));
    if (publication) reports_.push_back("subscribers of publication " + Quoted(*publication) + " keep those rows");
    if (survey.attaches) ExtendArchive(survey, partition.to, late_keys);
    RecordMove(run_.parent, run_.archive);
  }

  // The default partition may hold no row in another partition's range, so the late rows move first.
  void ExtendArchive(const Survey& survey, int64_t to, KeyCheck late_keys) {
    // The parent may have gained a key since the archive got its copies, and ATTACH PARTITION would check it now.
    if (!survey.is_attached &&
        (LacksParentsIndexes(run_.parent, run_.archive) || !MissingForeignKeys(run_.parent, run_.archive).empty() ||
         !ForeignKeysToValidate(run_.parent, run_.archive).empty()))
      throw StartAgain{};
    MoveLate(survey, to, late_keys);
    AttachArchive(run_.parent, run_.archive, to);
  }

  void MoveLate(const Survey& survey, int64_t to, KeyCheck keys) {
    if (const int64_t rows = MoveLateRows(survey.partitions, to, run_.archive, keys, survey.attaches); rows > 0)
      reports_.push_back(
          std::format("archived {} late rows of partition {}", rows, TableName(survey.partitions.default_partition)));
  }

  void MoveRemainingRows(const Survey& survey) {
    if (!survey.attaches) {
      LockArchive(survey);
      if (SwapsForLateRows(survey)) {
        if (late_rows_ == 0) return;
        LockAndCompare(survey, LocksFor(survey, InvalidOid), [] {});
      }
      MoveLate(survey, survey.late_to, KeyCheck::kNeeded);
      if (IsRemote(run_.archive)) RecordMove(run_.parent, run_.archive);
      return;
    }
    if (survey.late_to <= survey.archived_to || (survey.is_attached && late_rows_ == 0)) return;
    LockArchive(survey);
    const KeyCheck keys = KeyCheckForLateRows(survey);
    LockAndCompare(survey, LocksFor(survey, InvalidOid), [] {});
    ExtendArchive(survey, survey.late_to, keys);
    RecordMove(run_.parent, run_.archive);
  }

  const ArchiveRun& run_;
  const InTransaction& in_transaction_;
  TimestampTz deadline_ = 0;
  TimestampTz last_check_ = 0;
  bool has_worked_ = false;  // This attempt got as far as vacuuming or copying.
  bool has_moved_ = false;
  // What Prepare found.
  int64_t late_rows_ = 0;
  bool lacks_foreign_keys_ = false;
  bool has_only_parents_keys_ = false;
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

}  // namespace firn
