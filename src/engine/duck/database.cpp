#include "engine/duck/database.h"

#include <cstdlib>
#include <duckdb.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/storage/buffer/buffer_pool.hpp>
#include <duckdb/storage/buffer_manager.hpp>
#include <duckdb/storage/object_cache.hpp>
#include <format>

#include "engine/duck/backend_calls.h"
#include "engine/duck/errors.h"
#include "engine/duck/iceberg_scan.h"
#include "engine/duck/input_scan.h"
#include "engine/duck/memory_pool.h"
#include "engine/duck/optimizers.h"
#include "engine/duck/store_file_system.h"
#include "engine/duck/text_ranks.h"
#include "engine/functions/registry.h"
#include "engine/memory_ceiling.h"
#include "protocol/frame.h"

namespace firn::engine {
namespace {

constexpr size_t kStatementCacheBytes = 2 << 20;
constexpr size_t kTreeBytesPerCharacter = 32;  // An estimate.
constexpr size_t kNoMemoryLimit = size_t{1} << 50;

void Execute(duckdb::DuckDB& instance, const std::string& sql) {
  const auto result = duckdb::Connection(instance).Query(sql);
  if (result->HasError()) throw FromDuckError(result->GetErrorObject());
}

// DuckDB carries a jemalloc of its own, whose free pages the memory guard could not return. Given a null pointer,
// DuckDB fails the query as out of memory.
duckdb::unique_ptr<duckdb::Allocator> SharedAllocator() {
  using duckdb::data_ptr_t;
  using duckdb::idx_t;
  using Unused = duckdb::PrivateAllocatorData*;
  return duckdb::make_uniq<duckdb::Allocator>(
      [](Unused, idx_t size) { return static_cast<data_ptr_t>(MayAllocate(size) ? std::malloc(size) : nullptr); },
      [](Unused, data_ptr_t block, idx_t) { std::free(block); },
      [](Unused, data_ptr_t block, idx_t, idx_t size) {
        return static_cast<data_ptr_t>(MayAllocate(size) ? std::realloc(block, size) : nullptr);
      },
      nullptr);
}

}  // namespace

Database::Database(DataFiles& files) : statements_(kStatementCacheBytes) {
  // The C++ API has no stable ABI.
  if (std::string_view(duckdb::DuckDB::LibraryVersion()) != FIRN_DUCKDB_VERSION) {
    throw InternalError(
        std::format("built for DuckDB {}, but found {}", FIRN_DUCKDB_VERSION, duckdb::DuckDB::LibraryVersion()));
  }
  // Many vectors use the default allocator instead of the database's. What the old one has allocated points to it.
  static const auto old_default = std::exchange(duckdb::Allocator::DefaultAllocatorReference(),
                                                duckdb::shared_ptr<duckdb::Allocator>(SharedAllocator()));
  duckdb::DBConfig config;
  config.SetOptionByName("autoinstall_known_extensions", false);
  config.SetOptionByName("autoload_known_extensions", false);
  config.SetOptionByName("disable_database_invalidation", true);  // One query's fault must not fail all later ones.
  config.SetOptionByName("temp_directory", std::string(protocol::kEngineFolder) + "/spill");
  config.SetOptionByName("enable_external_file_cache", false);  // The disk cache does that, outside the memory limit.
  config.SetOptionByName("async_threads", 0);                   // The scan reads ahead by itself, into that cache.
  config.SetOptionByName("delim_join_as_cte", false);           // An optimizer that has a switch of its own.
  config.options.maximum_memory = kNoMemoryLimit;               // See memory_pool.h.
  config.allocator = SharedAllocator();
  AllowListedOptimizers(config);
  instance_ = std::make_unique<duckdb::DuckDB>(nullptr, &config);
  memory_pool_ = std::make_unique<MemoryPool>(instance_->instance->GetBufferPool());

  instance_->GetFileSystem().RegisterSubSystem(MakeStoreFileSystem(files));
  duckdb::ExtensionLoader loader(*instance_->instance, "pg_firn");
  RegisterIcebergScan(loader);
  RegisterInputScan(loader);
  RegisterBackendCall(loader);
  RegisterTextRank(loader);
  RegisterPostgresFunctions(loader);
  Execute(*instance_, "SET GLOBAL parquet_metadata_cache = true");
  Execute(*instance_, "SET GLOBAL TimeZone = 'UTC'");
}

Database::~Database() = default;

void Database::SetBudget(int64_t bytes) { memory_pool_->set_budget(bytes); }

std::shared_ptr<const duckdb::SQLStatement> Database::Parse(duckdb::Connection& connection, const std::string& sql) {
  if (const auto known = statements_.Find(sql)) return *known;
  std::shared_ptr<const duckdb::SQLStatement> statement(connection.ExtractStatements(sql).at(0).release());
  const size_t bytes = sql.size() * kTreeBytesPerCharacter;
  if (bytes < kStatementCacheBytes) statements_.Put(sql, statement, bytes);
  return statement;
}

void Database::EvictParquetFooters(size_t kept_bytes) {
  duckdb::ObjectCache& footers = instance_->instance->GetObjectCache();
  if (const size_t used = footers.GetCurrentMemory(); used > kept_bytes) footers.EvictToReduceMemory(used - kept_bytes);
}

int64_t Database::UsedMemory() {
  return static_cast<int64_t>(instance_->instance->GetBufferPool().GetUsedMemory()) - withheld_bytes_;
}

void Database::WithholdMemory(int64_t bytes) {
  const int64_t change = bytes - withheld_bytes_;
  withheld_bytes_ = bytes;
  instance_->instance->GetBufferPool().UpdateUsedMemory(duckdb::MemoryTag::EXTENSION, change);
  if (bytes == 0) return;
  // Blocks are evicted only for an allocation. Reserving one byte makes queries spill now.
  duckdb::TempBufferPoolReservation reservation(duckdb::MemoryTag::EXTENSION, instance_->instance->GetBufferPool(), 0);
  memory_pool_->TryReserve(1, reservation);
}

}  // namespace firn::engine
