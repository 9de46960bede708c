#include "postgres/tiering/visibility_map.h"

#include <csignal>

#include "postgres/bridge/support.h"
#include "postgres/tiering/as_owner.h"

extern "C" {
#include "access/visibilitymap.h"
#include "postmaster/autovacuum.h"
#include "utils/timeout.h"
}

namespace firn {
namespace {

constexpr BlockNumber kFewPages = 128;
constexpr int kTimerMilliseconds = 20;
constexpr size_t kPagesPerMapWord = 64 / BITS_PER_HEAPBLOCK;
constexpr size_t kWordsPerMapPage = (BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) / sizeof(uint64_t);
constexpr uint64_t kAllVisible = 0x5555555555555555 * VISIBILITYMAP_ALL_VISIBLE;

// VACUUM calls nothing of ours, so a timer looks for DDL that waits for the table, and cancels it.
class CancelForDdl {
 public:
  explicit CancelForDdl(Oid relid) {
    static const TimeoutId timer = Pg(RegisterTimeout, USER_TIMEOUT, Look);
    timer_ = timer;
    LOCKTAG tag;
    SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
    LOCALLOCK* held = nullptr;
    Pg([&] { LockAcquireExtended(&tag, ShareUpdateExclusiveLock, false, false, true, &held, false); });
    waiting_modes_ = &held->lock->waitMask;
    has_cancelled_ = 0;
    Pg(enable_timeout_every, timer_, GetCurrentTimestamp(), kTimerMilliseconds);
  }
  CancelForDdl(const CancelForDdl&) = delete;
  CancelForDdl& operator=(const CancelForDdl&) = delete;
  ~CancelForDdl() { disable_timeout(timer_, false); }

  static bool has_cancelled() { return has_cancelled_ != 0; }

 private:
  // In a signal handler, so without the lock manager's own lock. A stale value costs one look or one retry.
  static void Look() {
    const bool would_block_writers = *waiting_modes_ >= LOCKBIT_ON(ShareLock);
    if (!would_block_writers || has_cancelled()) return;
    has_cancelled_ = 1;
    QueryCancelPending = 1;
    InterruptPending = 1;
  }

  static inline const volatile LOCKMASK* waiting_modes_ = nullptr;
  static inline volatile std::sig_atomic_t has_cancelled_ = 0;
  TimeoutId timer_;
};

// With checksums, VACUUM logs each page whole. At full speed that fills the WAL buffers, and every writer waits.
void VacuumAtAutovacuumsPace(Relation heap) {
  const AtExit restore([delay = VacuumCostDelay, limit = VacuumCostLimit] {
    VacuumCostDelay = delay;
    VacuumCostLimit = limit;
    VacuumCostActive = false;
  });
  if (autovacuum_vac_cost_delay >= 0) VacuumCostDelay = autovacuum_vac_cost_delay;
  if (autovacuum_vac_cost_limit > 0) VacuumCostLimit = autovacuum_vac_cost_limit;
  VacuumParams parameters{.options = VACOPT_VACUUM | VACOPT_PROCESS_MAIN,
                          .freeze_min_age = -1,
                          .freeze_table_age = -1,
                          .multixact_freeze_min_age = -1,
                          .multixact_freeze_table_age = -1,
                          .log_min_duration = -1,
                          .index_cleanup = VACOPTVALUE_ENABLED,
                          .truncate = VACOPTVALUE_DISABLED,
                          .nworkers = -1};
  Pg([&] {
    VacuumUpdateCosts();
    table_relation_vacuum(heap, &parameters, GetAccessStrategy(BAS_VACUUM));
  });
}

}  // namespace

bool MarkPagesVisible(Relation heap) {
  if (DoubtfulPages(heap).size() <= kFewPages) return true;
  try {
    // An index may call the owner's functions.
    AsOwner(RelationGetRelid(heap), [&] {
      const CancelForDdl watch(RelationGetRelid(heap));
      VacuumAtAutovacuumsPace(heap);
    });
    CheckForInterrupts();  // The timer may have fired after VACUUM's last look.
  } catch (const PostgresError& error) {
    if (!CancelForDdl::has_cancelled() || error.data->sqlerrcode != ERRCODE_QUERY_CANCELED) throw;
    return false;
  }
  return true;
}

// It reads the map by the word.
std::vector<BlockNumber> DoubtfulPages(Relation heap) {
  std::vector<BlockNumber> pages;
  Pg([&] {
    ::Buffer map = InvalidBuffer;
    for (uint64_t page = 0, end = RelationGetNumberOfBlocks(heap); page < end; ++page) {
      if (!VM_ALL_VISIBLE(heap, page, &map)) {
        pages.push_back(page);
      } else if ((page + 1) % kPagesPerMapWord == 0) {
        const auto* words = reinterpret_cast<const uint64_t*>(PageGetContents(BufferGetPage(map)));
        for (size_t next = page / kPagesPerMapWord % kWordsPerMapPage + 1;
             next < kWordsPerMapPage && (words[next] & kAllVisible) == kAllVisible; ++next)
          page += kPagesPerMapWord;
      }
    }
    if (BufferIsValid(map)) ReleaseBuffer(map);
  });
  return pages;
}

}  // namespace firn
