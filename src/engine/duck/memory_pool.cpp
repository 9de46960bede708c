#include "engine/duck/memory_pool.h"

#include <algorithm>
#include <chrono>
#include <duckdb/main/client_context.hpp>
#include <duckdb/main/database.hpp>
#include <duckdb/storage/buffer/buffer_pool.hpp>
#include <thread>

#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

// A join or a grouping of a few rows takes nearly this much, in blocks that are almost empty.
constexpr int64_t kSmallQueryBytes = 20 << 20;
// How far an overdraft may take the process, in percent of the limit. Small queries have room when all others stop.
constexpr int64_t kFinalOverdraftPercent = 100;
constexpr int64_t kSmallOverdraftPercent = kCeilingPercent + 8;
// A preempted query needs a thread to end on, and the waiting one may be that thread.
constexpr auto kMaxWaitForRoom = std::chrono::seconds(5);

// BufferPool's public methods evict only down to its own limit.
struct EvictingPool : duckdb::BufferPool {
  using BufferPool::EvictBlocks;
};

}  // namespace

bool MemoryPool::TryReserve(size_t bytes, duckdb::BufferPoolReservation& reservation) {
  if (std::cmp_greater(bytes, budget_.load())) return false;
  auto result = (blocks_.*&EvictingPool::EvictBlocks)(duckdb::QueryContext(), reservation.tag, bytes, budget_, nullptr);
  if (result.success) reservation.Merge(std::move(result.reservation));
  return result.success;
}

MemoryPool::Membership::Membership(MemoryPool& pool, QueryMemory& query) : pool_(pool), query_(query) {
  const std::lock_guard lock(pool_.mutex_);
  pool_.queries_.push_back(&query_);
}

MemoryPool::Membership::~Membership() {
  const std::lock_guard lock(pool_.mutex_);
  std::erase(pool_.queries_, &query_);
}

bool MemoryPool::PreemptLargest() {
  using Stage = QueryMemory::Stage;
  const std::lock_guard lock(mutex_);
  QueryMemory* largest = nullptr;
  for (QueryMemory* query : queries_) {
    if (query->IsPreempted()) return true;
    if (query->stage_ != Stage::kRestartable || query->IsSmall()) continue;
    if (largest == nullptr || query->bytes_ > largest->bytes_) largest = query;
  }
  if (largest == nullptr) return false;
  Stage expected = Stage::kRestartable;
  if (largest->stage_.compare_exchange_strong(expected, Stage::kPreempted)) largest->context_.Interrupt();
  return true;
}

QueryMemory& QueryMemory::Of(duckdb::ClientContext& context) {
  return *context.registered_state->Get<QueryMemory>(kKey);
}

void QueryMemory::Reserve(size_t bytes, duckdb::BufferPoolReservation& reservation) {
  if (pool.TryReserve(bytes, reservation)) return;
  const auto deadline = std::chrono::steady_clock::now() + kMaxWaitForRoom;
  bool may_get_room = stage_ == Stage::kFinal || IsSmall(bytes);
  while (!MayOverdraw(bytes)) {
    if (!may_get_room) throw duckdb::OutOfMemoryException("spilling could not make room for %llu more bytes", bytes);
    may_get_room = (pool.PreemptLargest() || IsSmall(bytes)) && std::chrono::steady_clock::now() < deadline;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    if (pool.TryReserve(bytes, reservation)) return;
  }
  reservation.Resize(reservation.size + bytes);
}

bool QueryMemory::MayOverdraw(size_t bytes) const {
  const auto wanted = static_cast<int64_t>(bytes);
  // The destructors of a stopped query pin blocks to free aggregates' states, and an exception there ends the process.
  if (IsSmall(bytes) || context_.IsInterrupted()) return ProcessHasRoom(wanted, kSmallOverdraftPercent);
  return stage_ == Stage::kFinal && ProcessHasRoom(wanted, kFinalOverdraftPercent);
}

void QueryMemory::Count(int64_t change) {
  const int64_t total = bytes_ += change;
  if (total > kSmallQueryBytes && !was_large_) was_large_ = true;
}

bool QueryMemory::IsSmall(size_t more_bytes) const {
  return bytes_ + static_cast<int64_t>(more_bytes) <= kSmallQueryBytes;
}

bool QueryMemory::IsThrashing() const {
  constexpr int64_t kMostReadsOfEachByte = 16;
  return read_back_bytes_ > kMostReadsOfEachByte * std::max(bytes_.load(), pool.budget());
}

bool QueryMemory::MayRunOutInJoin() const {
  constexpr int64_t kPartitionsPerBudget = 16;
  const int64_t budget = pool.budget();
  if (probe_row_bytes_ == 0 || bytes_ < budget / 2) return false;
  const int64_t partitions = kPartitionsPerBudget * (bytes_ / budget + 1);
  const auto threads = static_cast<int64_t>(context_.db->NumberOfThreads());
  const int64_t partition_bytes = probe_row_bytes_ * STANDARD_VECTOR_SIZE + int64_t{DEFAULT_BLOCK_ALLOC_SIZE};
  return partitions * threads * partition_bytes > budget / 4;
}

void QueryMemory::NoteProbeRowBytes(int64_t bytes) {
  if (bytes > probe_row_bytes_) probe_row_bytes_ = bytes;  // An estimate, so a lost update does no harm.
}

void QueryMemory::MakeFinal() {
  Stage stage = Stage::kRestartable;
  stage_.compare_exchange_strong(stage, Stage::kFinal);
  if (stage == Stage::kPreempted) throw OutOfMemory("Another query needed the memory.");
}

}  // namespace firn::engine
