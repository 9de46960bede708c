#pragma once

// How running queries share DuckDB's part of firn.memory_limit.
//
// DuckDB has one buffer pool. When that is full of pinned blocks, whichever query allocates next fails, however small
// it is. So DuckDB itself is given no limit, and the budget is enforced here, where it is known who asks. If spilling
// cannot make room:
// - A small query overdraws the budget.
// - A query that cannot start again, or already has, overdraws it by less. Then it preempts a query that can.
// - Any other fails, and RunQuery starts it again in frugal mode.

#include <atomic>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/storage/buffer/buffer_pool_reservation.hpp>
#include <mutex>
#include <vector>

#include "engine/spill_quota.h"

namespace firn::engine {

class QueryMemory;

// May be shared between threads.
class MemoryPool {
 public:
  explicit MemoryPool(duckdb::BufferPool& blocks) : blocks_(blocks) {}

  int64_t budget() const { return budget_; }
  void set_budget(int64_t bytes) { budget_ = bytes; }

  // Spills unpinned blocks, of any query, until `bytes` more fit the budget. If they do, adds them to `reservation`.
  bool TryReserve(size_t bytes, duckdb::BufferPoolReservation& reservation);

  // While it lives, the query can be preempted.
  class Membership {
   public:
    Membership(MemoryPool& pool, QueryMemory& query);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;
    ~Membership();

   private:
    MemoryPool& pool_;
    QueryMemory& query_;
  };

  // Preempts the largest query that allows it. Returns whether a preempted query is still to free its memory.
  bool PreemptLargest();

  // Held by a large query in frugal mode, so that those run one at a time.
  std::timed_mutex frugal_turn;

 private:
  duckdb::BufferPool& blocks_;
  std::atomic<int64_t> budget_ = 0;
  std::mutex mutex_;
  std::vector<QueryMemory*> queries_;
};

// One attempt at a query, as the pool sees it. May be shared between threads.
class QueryMemory : public duckdb::ClientContextState {
 public:
  static constexpr char kKey[] = "pg_firn_memory";  // Among its connection's registered states.

  static QueryMemory& Of(duckdb::ClientContext& context);

  QueryMemory(MemoryPool& pool, duckdb::ClientContext& context, std::shared_ptr<SpillQuota> spill_quota, bool is_frugal)
      : pool(pool),
        spill_quota(std::move(spill_quota)),
        is_frugal(is_frugal),
        context_(context),
        stage_(is_frugal ? Stage::kFinal : Stage::kRestartable) {}

  // Adds `bytes` to `reservation`, or throws DuckDB's OutOfMemoryException.
  void Reserve(size_t bytes, duckdb::BufferPoolReservation& reservation);

  // Counts what the query has allocated, whether that is in memory or spilled.
  void Count(int64_t change);
  bool IsSmall(size_t more_bytes = 0) const;
  bool WasEverLarge() const { return was_large_; }

  // Each time that a grouping spills aggregates' states, it reads back the last 2,048 of each partition. With wide
  // states that is all of them, and the time grows with the square of their size. This tells that it has come to that.
  bool IsThrashing() const;
  void NoteReadBack(int64_t bytes) { read_back_bytes_ += bytes; }

  // A hash join that spills returns rows while it still partitions its probe side, and pins up to 2,048 rows for each
  // partition and thread. So it may run out of memory long after its first row. This tells whether that is likely.
  bool MayRunOutInJoin() const;
  // The average size of some rows on the probe side of a hash join.
  void NoteProbeRowBytes(int64_t bytes);

  // Call it before a row leaves that cannot be taken back. Throws Error if the query has been preempted.
  void MakeFinal();
  bool IsPreempted() const { return stage_ == Stage::kPreempted; }

  MemoryPool& pool;
  const std::shared_ptr<SpillQuota> spill_quota;
  const bool is_frugal;
  // The size of the blocks that its operators allocate, if not DuckDB's usual. Set it before the query starts.
  size_t block_bytes = 0;

 private:
  friend class MemoryPool;
  enum class Stage : uint8_t { kRestartable, kPreempted, kFinal };

  bool MayOverdraw(size_t bytes) const;

  duckdb::ClientContext& context_;
  std::atomic<Stage> stage_;
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> read_back_bytes_ = 0;
  std::atomic<int64_t> probe_row_bytes_ = 0;  // The most that was noted.
  std::atomic<bool> was_large_ = false;
};

}  // namespace firn::engine
