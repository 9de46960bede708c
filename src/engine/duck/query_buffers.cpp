#include "engine/duck/query_buffers.h"

#include <duckdb/main/client_context.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/main/database.hpp>
#include <duckdb/storage/buffer/block_handle.hpp>
#include <duckdb/storage/buffer_manager.hpp>
#include <duckdb/storage/in_memory_block_manager.hpp>
#include <duckdb/storage/metadata/metadata_manager.hpp>
#include <thread>
#include <unordered_map>

#include "engine/duck/errors.h"
#include "engine/write/spill_file.h"

namespace firn::engine {
namespace {

using duckdb::BlockHandle;
using duckdb::BufferHandle;
using duckdb::data_ptr_t;
using duckdb::FileBuffer;
using duckdb::idx_t;
using duckdb::MemoryTag;
using duckdb::QueryContext;
using SharedBlock = duckdb::shared_ptr<BlockHandle>;
using Reservation = duckdb::TempBufferPoolReservation;

constexpr idx_t kBlockHeaderBytes = duckdb::Storage::DEFAULT_BLOCK_HEADER_SIZE;

// The contents of one query's evicted blocks.
//
// The evicting thread may work for another query, so Put must not fail. A block that the quota or the disk refuses
// stays in memory, where it still counts against the pool, and the error waits for the owner's next allocation.
class EvictedBlocks {
 public:
  EvictedBlocks(duckdb::BufferPool& pool, std::shared_ptr<SpillQuota> quota) : pool_(pool), file_(std::move(quota)) {}

  void Put(duckdb::block_id_t id, FileBuffer& buffer) {
    const std::string_view bytes(reinterpret_cast<const char*>(buffer.InternalBuffer()), buffer.AllocSize());
    Block block{.reservation = Reservation(MemoryTag::EXTENSION, pool_, 0)};
    std::optional<Error> refusal;
    try {
      block.extent = file_.PutBytes(bytes);
    } catch (const Error& error) {
      refusal = error;
      block.kept.Append(bytes);
      block.reservation.Resize(bytes.size());
    }
    const std::lock_guard lock(mutex_);
    blocks_.emplace(id, std::move(block));
    if (refusal) refusal_ = std::move(refusal);
  }

  void Take(duckdb::block_id_t id, FileBuffer& buffer) {
    std::unique_lock lock(mutex_);
    const Block& block = blocks_.at(id);
    lock.unlock();
    if (block.extent) {
      file_.ReadBytes(*block.extent, buffer.InternalBuffer());
    } else {
      std::memcpy(buffer.InternalBuffer(), block.kept.data(), block.kept.size());
    }
    Drop(id);
  }

  void Drop(duckdb::block_id_t id) {
    const std::lock_guard lock(mutex_);
    const auto entry = blocks_.extract(id);
    if (entry && entry.mapped().extent) file_.Free(*entry.mapped().extent);
  }

  void ThrowIfRefused() {
    const std::lock_guard lock(mutex_);
    if (refusal_) ThrowThroughDuck(*refusal_);
  }

 private:
  struct Block {
    std::optional<SpillFile::Extent> extent;
    Buffer kept;  // If it has no extent.
    Reservation reservation;
  };

  duckdb::BufferPool& pool_;
  SpillFile file_;
  std::mutex mutex_;
  std::unordered_map<duckdb::block_id_t, Block> blocks_;
  std::optional<Error> refusal_;
};

class QueryBuffers : public duckdb::BufferManager {
 public:
  QueryBuffers(BufferManager& shared, duckdb::shared_ptr<QueryMemory> memory)
      : shared_(shared),
        memory_(std::move(memory)),
        evicted_(shared.GetBufferPool(), memory_->spill_quota),
        block_manager_(*this, shared.GetBlockAllocSize(), kBlockHeaderBytes),
        allocator_(AllocateData, FreeData, ReallocateData, duckdb::make_uniq<Owner>(*this)) {}

  // A thread that is evicting one of the blocks keeps it alive, and calls back here.
  ~QueryBuffers() override {
    while (live_allocations_ > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  SharedBlock AllocateTemporaryMemory(MemoryTag tag, idx_t block_size, bool can_destroy) override {
    const idx_t bytes = GetAllocSize(block_size + kBlockHeaderBytes);
    Reservation reservation = ReserveNew(tag, bytes);
    auto block = duckdb::make_shared_ptr<BlockHandle>(
        block_manager_, ++last_block_id_, tag, NewBuffer(bytes),
        can_destroy ? duckdb::DestroyBufferUpon::EVICTION : duckdb::DestroyBufferUpon::BLOCK, bytes,
        std::move(reservation));
    NoteAllocated(bytes);
    return block;
  }
  SharedBlock AllocateMemory(MemoryTag tag, duckdb::BlockManager* manager, bool can_destroy) override {
    return AllocateTemporaryMemory(tag, manager->GetBlockSize(), can_destroy);
  }
  using BufferManager::Allocate;
  BufferHandle Allocate(MemoryTag tag, idx_t block_size, bool can_destroy) override {
    SharedBlock block = AllocateTemporaryMemory(tag, block_size, can_destroy);
    return Pin(block);
  }
  BufferHandle Allocate(MemoryTag tag, duckdb::BlockManager* manager, bool can_destroy) override {
    return Allocate(tag, manager->GetBlockSize(), can_destroy);
  }

  BufferHandle Pin(SharedBlock& block) override { return Pin(QueryContext(), block); }
  BufferHandle Pin(const QueryContext& context, SharedBlock& block) override {
    duckdb::BlockMemory& memory = block->GetMemory();
    auto lock = memory.GetLock();
    if (!memory.IsUnloaded()) return block->Load(lock, context);
    lock.unlock();  // Making room locks other blocks.
    Reservation reservation = Reserve(memory.GetMemoryTag(), memory.GetMemoryUsage());
    lock.lock();
    const bool is_still_unloaded = memory.IsUnloaded();
    BufferHandle pin = block->Load(lock, context);
    if (is_still_unloaded && pin.IsValid()) memory.GetMemoryCharge(lock) = std::move(reservation);
    return pin;
  }

  void WriteTemporaryBuffer(QueryContext /*context*/, MemoryTag /*tag*/, duckdb::block_id_t id,
                            FileBuffer& buffer) override {
    evicted_.Put(id, buffer);
  }
  duckdb::unique_ptr<FileBuffer> ReadTemporaryBuffer(QueryContext /*context*/, MemoryTag /*tag*/, BlockHandle& block,
                                                     duckdb::unique_ptr<FileBuffer> /*reusable*/) override {
    auto buffer = NewBuffer(block.GetMemory().GetMemoryUsage());
    KeepingErrors([&] { evicted_.Take(block.BlockId(), *buffer); });
    memory_->NoteReadBack(static_cast<int64_t>(buffer->AllocSize()));
    return buffer;
  }
  // The last thing that each block's destructor does, whether or not it was ever evicted.
  void DeleteTemporaryFile(duckdb::BlockMemory& memory) override {
    if (memory.IsUnloaded()) evicted_.Drop(memory.BlockId());
    NoteFreed(memory.GetMemoryUsage());
  }
  bool HasTemporaryDirectory() const override { return true; }
  duckdb::BlockManager& GetTemporaryBlockManager() override { return block_manager_; }

  duckdb::Allocator& GetBufferAllocator() override { return allocator_; }
  void ReserveMemory(idx_t bytes) override {
    Reservation reservation = ReserveNew(MemoryTag::ALLOCATOR, bytes);
    reservation.size = 0;  // FreeReservedMemory gives the bytes back.
    memory_->Count(static_cast<int64_t>(bytes));
  }
  void FreeReservedMemory(idx_t bytes) override {
    GetBufferPool().UpdateUsedMemory(MemoryTag::ALLOCATOR, -static_cast<int64_t>(bytes));
    memory_->Count(-static_cast<int64_t>(bytes));
  }

  // Operators plan their spilling by these.
  idx_t GetMaxMemory() const override { return memory_->pool.budget(); }
  idx_t GetOperatorMemoryLimit() const override { return GetMaxMemory(); }
  idx_t GetBlockSize() const override { return GetBlockAllocSize() - kBlockHeaderBytes; }
  idx_t GetBlockAllocSize() const override {
    return memory_->block_bytes > 0 ? memory_->block_bytes : shared_.GetBlockAllocSize();
  }

  // The rest is the same for all queries.
  void Unpin(SharedBlock& block) override { shared_.Unpin(block); }
  void Prefetch(QueryContext context, duckdb::vector<SharedBlock>& blocks) override {
    shared_.Prefetch(context, blocks);
  }
  void PurgeQueue(const BlockHandle& block) override { shared_.PurgeQueue(block); }
  void AddToEvictionQueue(SharedBlock& block) override { shared_.AddToEvictionQueue(block); }
  idx_t GetUsedMemory() const override { return shared_.GetUsedMemory(); }
  idx_t GetUsedSwap() const override { return shared_.GetUsedSwap(); }
  duckdb::optional_idx GetMaxSwap() const override { return shared_.GetMaxSwap(); }
  duckdb::vector<duckdb::MemoryInformation> GetMemoryUsageInfo() const override { return shared_.GetMemoryUsageInfo(); }
  duckdb::BufferPool& GetBufferPool() const override { return shared_.GetBufferPool(); }
  duckdb::TemporaryMemoryManager& GetTemporaryMemoryManager() override { return shared_.GetTemporaryMemoryManager(); }
  const duckdb::DatabaseInstance& GetDatabase() const override { return shared_.GetDatabase(); }
  duckdb::DatabaseInstance& GetDatabase() override { return shared_.GetDatabase(); }

 private:
  struct Owner : duckdb::PrivateAllocatorData {
    explicit Owner(QueryBuffers& buffers) : buffers(buffers) {}
    QueryBuffers& buffers;
  };

  static data_ptr_t AllocateData(duckdb::PrivateAllocatorData* owner, idx_t bytes) {
    QueryBuffers& self = owner->Cast<Owner>().buffers;
    Reservation reservation = self.ReserveNew(MemoryTag::ALLOCATOR, bytes);
    data_ptr_t data = duckdb::Allocator::Get(self.GetDatabase()).AllocateData(bytes);
    reservation.size = 0;  // FreeData gives the bytes back.
    self.NoteAllocated(bytes);
    return data;
  }
  static void FreeData(duckdb::PrivateAllocatorData* owner, data_ptr_t data, idx_t bytes) {
    QueryBuffers& self = owner->Cast<Owner>().buffers;
    duckdb::Allocator::Get(self.GetDatabase()).FreeData(data, bytes);
    self.GetBufferPool().UpdateUsedMemory(MemoryTag::ALLOCATOR, -static_cast<int64_t>(bytes));
    self.NoteFreed(bytes);
  }
  static data_ptr_t ReallocateData(duckdb::PrivateAllocatorData* owner, data_ptr_t data, idx_t old_bytes, idx_t bytes) {
    data_ptr_t moved = AllocateData(owner, bytes);
    std::memcpy(moved, data, std::min(old_bytes, bytes));
    FreeData(owner, data, old_bytes);
    return moved;
  }

  duckdb::unique_ptr<FileBuffer> NewBuffer(idx_t bytes) {
    return shared_.ConstructManagedBuffer(bytes - kBlockHeaderBytes, kBlockHeaderBytes, nullptr);
  }

  Reservation Reserve(MemoryTag tag, idx_t bytes) {
    Reservation reservation(tag, GetBufferPool(), 0);
    try {
      memory_->Reserve(bytes, reservation);
    } catch (const duckdb::OutOfMemoryException&) {
      evicted_.ThrowIfRefused();  // That is the cause, and a second attempt would meet it too.
      throw;
    }
    return reservation;
  }

  // A small query has no need to spill, even if its blocks were chosen to make room for another query.
  Reservation ReserveNew(MemoryTag tag, idx_t bytes) {
    if (!memory_->IsSmall()) evicted_.ThrowIfRefused();
    return Reserve(tag, bytes);
  }

  void NoteAllocated(idx_t bytes) {
    ++live_allocations_;
    memory_->Count(static_cast<int64_t>(bytes));
  }
  // `this` may be gone once it returns.
  void NoteFreed(idx_t bytes) {
    memory_->Count(-static_cast<int64_t>(bytes));
    --live_allocations_;
  }

  BufferManager& shared_;
  const duckdb::shared_ptr<QueryMemory> memory_;
  EvictedBlocks evicted_;
  duckdb::InMemoryBlockManager block_manager_;
  duckdb::Allocator allocator_;
  std::atomic<duckdb::block_id_t> last_block_id_ = MAXIMUM_BLOCK;  // Larger ids mean temporary blocks.
  std::atomic<int64_t> live_allocations_ = 0;
};

}  // namespace

void UseQueryBuffers(duckdb::ClientContext& context, duckdb::shared_ptr<QueryMemory> memory) {
  context.registered_state->Insert(QueryMemory::kKey, memory);
  duckdb::ClientData::Get(context).client_buffer_manager =
      duckdb::make_uniq<QueryBuffers>(context.db->GetBufferManager(), std::move(memory));
}

}  // namespace firn::engine
