#include "postgres/tiering/visibility_map.h"

#include "postgres/pg/own_transactions.h"
#include "postgres/pg/support.h"
#include "postgres/table/as_owner.h"
#include "postgres/tiering/giving_way.h"

extern "C" {
#include "access/visibilitymap.h"
#include "postmaster/autovacuum.h"
}

namespace firn {
namespace {

constexpr BlockNumber kFewPages = 128;
constexpr size_t kPagesPerMapWord = 64 / BITS_PER_HEAPBLOCK;
constexpr size_t kWordsPerMapPage = (BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) / sizeof(uint64_t);
constexpr uint64_t kAllVisible = 0x5555555555555555 * VISIBILITYMAP_ALL_VISIBLE;

// With checksums, VACUUM logs each page whole. At full speed that fills the WAL buffers, and every writer waits.
void VacuumAtAutovacuumsPace(Relation heap) {
  const AtExit restore([delay = VacuumCostDelay, limit = VacuumCostLimit] {
    VacuumCostDelay = delay;
    VacuumCostLimit = limit;
    VacuumCostActive = false;
    SetProcessFlag(PROC_IN_VACUUM, false);
  });
  SetProcessFlag(PROC_IN_VACUUM, true);  // As in lazy VACUUM: our xmin must not hold back other tables' cleanup.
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

bool HasManyPagesNotAllVisible(Relation heap) { return PagesNotAllVisible(heap).size() > kFewPages; }

// Vacuuming an index may call the owner's functions, so this runs as the owner.
void MarkPagesVisible(Relation heap) {
  std::vector<Oid> watched = {RelationGetRelid(heap)};
  std::ranges::copy(EachOid(Pg(RelationGetIndexList, heap)), std::back_inserter(watched));
  AsOwner(RelationGetRelid(heap), [&] { RunUntilLockIsWanted(watched, [&] { VacuumAtAutovacuumsPace(heap); }); });
}

// Asking VM_ALL_VISIBLE for each page of a large table is slow, so this skips 64-bit words of the map whose pages are
// all marked.
std::vector<BlockNumber> PagesNotAllVisible(Relation heap) {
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
