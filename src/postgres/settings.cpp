#include "postgres/settings.h"

#include "postgres/bridge/support.h"
#include "postgres/compat/pg_lake.h"
#include "postgres/table/layout.h"

namespace firn {
namespace {

constexpr int kDefaultMemoryMegabytes = 2048;
constexpr int kDefaultCacheMegabytes = 4096;
constexpr int kDefaultStoreTimeoutSeconds = 15;
constexpr int kDefaultRetentionSeconds = 10 * SECS_PER_DAY;

int memory_megabytes = kDefaultMemoryMegabytes;
int cache_megabytes = kDefaultCacheMegabytes;
int store_timeout_seconds = kDefaultStoreTimeoutSeconds;
char* location_prefix = nullptr;
int copy_on_write_percent = kDefaultCopyOnWritePercent;
int snapshot_age_seconds = kDefaultSnapshotAgeSeconds;
int retention_seconds = kDefaultRetentionSeconds;
char* branch = nullptr;
bool enable_pushdown = true;

}  // namespace

void DefineSettings() {
  DefineCustomIntVariable("firn.memory_limit", "Memory for the engine, which serves all connections.", nullptr,
                          &memory_megabytes, kDefaultMemoryMegabytes, 64, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB, nullptr,
                          nullptr, nullptr);
  DefineCustomIntVariable("firn.cache_size", "Disk space in the data directory for blocks of remote files.", nullptr,
                          &cache_megabytes, kDefaultCacheMegabytes, 0, INT_MAX, PGC_POSTMASTER, GUC_UNIT_MB, nullptr,
                          nullptr, nullptr);
  DefineCustomIntVariable("firn.store_timeout",
                          "Time without progress after which a request to a bucket is tried again.", nullptr,
                          &store_timeout_seconds, kDefaultStoreTimeoutSeconds, 1, SECS_PER_HOUR, PGC_POSTMASTER,
                          GUC_UNIT_S, nullptr, nullptr, nullptr);
  DefineCustomStringVariable(kLocationPrefixSetting, "Folder or URL under which new Iceberg tables are stored.",
                             nullptr, &location_prefix, "", PGC_SUSET, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable(kCopyOnWriteSetting, "Percentage of deleted rows above which a data file is rewritten.",
                          nullptr, &copy_on_write_percent, kDefaultCopyOnWritePercent, 0, 100, PGC_USERSET, 0, nullptr,
                          nullptr, nullptr);
  DefineCustomIntVariable(kSnapshotAgeSetting,
                          "Age after which VACUUM expires a snapshot, unless its table says otherwise.", nullptr,
                          &snapshot_age_seconds, kDefaultSnapshotAgeSeconds, 0, INT_MAX, PGC_USERSET, GUC_UNIT_S,
                          nullptr, nullptr, nullptr);
  DefineCustomIntVariable("firn.file_retention", "Time for which a file is kept after nothing refers to it any more.",
                          nullptr, &retention_seconds, kDefaultRetentionSeconds, 0, INT_MAX, PGC_SUSET, GUC_UNIT_S,
                          nullptr, nullptr, nullptr);
  DefineCustomStringVariable(
      "firn.branch", "Branch of Iceberg tables that this connection reads and writes.", nullptr, &branch, "main",
      PGC_USERSET, 0, nullptr, [](const char*, void*) { ForgetLayouts(); }, nullptr);
  DefineCustomBoolVariable(
      "firn.enable_pushdown", "Lets the engine run more than scans and their filters.", nullptr, &enable_pushdown, true,
      PGC_USERSET, GUC_EXPLAIN, nullptr, [](bool, void*) { ResetPlanCache(); }, nullptr);
  MarkGUCPrefixReserved("firn");
}

int64_t MemoryLimitBytes() { return int64_t{memory_megabytes} << 20; }

int64_t CacheSizeBytes() { return int64_t{cache_megabytes} << 20; }

int StoreTimeoutSeconds() { return store_timeout_seconds; }

std::string DefaultLocationPrefix() { return ToUtf8(PgLakeLocationPrefix().value_or(location_prefix)); }

int CopyOnWritePercent() { return PgLakeCopyOnWritePercent().value_or(copy_on_write_percent); }

int MaxSnapshotAgeSeconds() { return PgLakeSnapshotAgeSeconds().value_or(snapshot_age_seconds); }

int FileRetentionSeconds() { return retention_seconds; }

std::string BranchSetting() { return std::strcmp(branch, "main") == 0 ? "" : ToUtf8(branch); }

bool IsPushdownEnabled() { return enable_pushdown; }

}  // namespace firn
