#include "postgres/settings/settings.h"

#include "common/url.h"
#include "postgres/pg/support.h"

namespace firn {
namespace {

constexpr char kLocationPrefixSetting[] = "firn.default_location_prefix";
constexpr char kCopyOnWriteSetting[] = "firn.copy_on_write_threshold";
constexpr char kSnapshotAgeSetting[] = "firn.max_snapshot_age";
constexpr int kDefaultCopyOnWritePercent = 20;
constexpr int kDefaultSnapshotAgeSeconds = 1800;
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
bool write_buffer = false;
bool allow_rewrite = false;

constexpr int kDefaultRestWorkers = 3;
constexpr int kDefaultRestTimeoutSeconds = 60;

RestSettings rest{.workers = kDefaultRestWorkers, .timeout_seconds = kDefaultRestTimeoutSeconds};
bool checks_outside_rows = true;

// Scripts that were written for pg_lake set three of these under its names.
constexpr char kPrefixAlias[] = "pg_lake_iceberg.default_location_prefix";
constexpr char kCopyOnWriteAlias[] = "pg_lake_table.copy_on_write_threshold";
constexpr char kSnapshotAgeAlias[] = "pg_lake_iceberg.max_snapshot_age";
int pg_lake_snapshot_age_seconds = kDefaultSnapshotAgeSeconds;
char* pg_lake_location_prefix = nullptr;
int pg_lake_copy_on_write_percent = kDefaultCopyOnWritePercent;

void DefinePgLakeSettings() {
  DefineCustomIntVariable(kSnapshotAgeAlias, "pg_lake's name for firn.max_snapshot_age.", nullptr,
                          &pg_lake_snapshot_age_seconds, kDefaultSnapshotAgeSeconds, 0, INT_MAX, PGC_USERSET,
                          GUC_UNIT_S, nullptr, nullptr, nullptr);
  DefineCustomStringVariable(kPrefixAlias, "pg_lake's name for firn.default_location_prefix.", nullptr,
                             &pg_lake_location_prefix, "", PGC_SUSET, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable(kCopyOnWriteAlias, "pg_lake's name for firn.copy_on_write_threshold.", nullptr,
                          &pg_lake_copy_on_write_percent, kDefaultCopyOnWritePercent, 0, 100, PGC_USERSET, 0, nullptr,
                          nullptr, nullptr);
}

bool CheckRestAddress(char** address, void** /*extra*/, GucSource /*source*/) {
  if (**address == '\0' || HostAndPort::Of(*address)) return true;
  GUC_check_errhint("Give a host and a port, such as 'localhost:8181'.");
  return false;
}

void DefineRestSettings() {
  DefineCustomStringVariable("firn.rest_listen", "Host and port on which to serve Iceberg's REST catalog protocol.",
                             nullptr, &rest.address, "", PGC_SIGHUP, 0, CheckRestAddress, nullptr, nullptr);
  DefineCustomStringVariable("firn.rest_cert_file", "The REST catalog's certificate for TLS.", nullptr,
                             &rest.certificate_file, "", PGC_SIGHUP, GUC_SUPERUSER_ONLY, nullptr, nullptr, nullptr);
  DefineCustomStringVariable("firn.rest_key_file", "The private key of that certificate.", nullptr, &rest.key_file, "",
                             PGC_SIGHUP, GUC_SUPERUSER_ONLY, nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("firn.rest_allow_plain_http", "Lets the REST catalog listen beyond loopback without TLS.",
                           nullptr, &rest.allows_plain_http, false, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("firn.rest_workers", "Background workers that may answer REST requests at once.", nullptr,
                          &rest.workers, kDefaultRestWorkers, 1, 256, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("firn.rest_timeout", "Time after which a REST request is cancelled.", nullptr,
                          &rest.timeout_seconds, kDefaultRestTimeoutSeconds, 1, SECS_PER_DAY, PGC_SUSET, GUC_UNIT_S,
                          nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("firn.check_outside_rows",
                           "Reads the rows that another engine commits, to check constraints.", nullptr,
                           &checks_outside_rows, true, PGC_SUSET, 0, nullptr, nullptr, nullptr);
}

// Whether pg_lake's name was set more specifically than ours: by SET rather than in a file, say.
bool Outranks(const char* alias, const char* name) {
  const auto source = [](const char* setting) { return Pg(find_option, setting, false, false, ERROR)->source; };
  return source(alias) > source(name);
}

}  // namespace

void DefineSettings(void (*on_branch_change)(const char* name, void* extra)) {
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
  DefineCustomStringVariable("firn.branch", "Branch of Iceberg tables that this connection reads and writes.", nullptr,
                             &branch, "main", PGC_USERSET, 0, nullptr, on_branch_change, nullptr);
  DefineCustomBoolVariable(
      "firn.enable_pushdown", "Lets the engine run more than scans and their filters.", nullptr, &enable_pushdown, true,
      PGC_USERSET, GUC_EXPLAIN, nullptr, [](bool, void*) { ResetPlanCache(); }, nullptr);
  DefineCustomBoolVariable("firn.write_buffer", "Gives new Iceberg tables a write buffer, unless they say otherwise.",
                           nullptr, &write_buffer, false, PGC_USERSET, 0, nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("firn.allow_rewrite", "Lets ALTER TABLE rewrite all data files of an Iceberg table.",
                           nullptr, &allow_rewrite, false, PGC_USERSET, 0, nullptr, nullptr, nullptr);
  DefineRestSettings();
  DefinePgLakeSettings();
  MarkGUCPrefixReserved("firn");
}

int64_t MemoryLimitBytes() { return int64_t{memory_megabytes} << 20; }

int64_t CacheSizeBytes() { return int64_t{cache_megabytes} << 20; }

int StoreTimeoutSeconds() { return store_timeout_seconds; }

std::string DefaultLocationPrefix() {
  return ToUtf8(Outranks(kPrefixAlias, kLocationPrefixSetting) ? pg_lake_location_prefix : location_prefix);
}

int CopyOnWritePercent() {
  return Outranks(kCopyOnWriteAlias, kCopyOnWriteSetting) ? pg_lake_copy_on_write_percent : copy_on_write_percent;
}

int MaxSnapshotAgeSeconds() {
  return Outranks(kSnapshotAgeAlias, kSnapshotAgeSetting) ? pg_lake_snapshot_age_seconds : snapshot_age_seconds;
}

int FileRetentionSeconds() { return retention_seconds; }

std::string BranchSetting() { return std::strcmp(branch, "main") == 0 ? "" : ToUtf8(branch); }

bool NewTablesGetWriteBuffer() { return write_buffer; }

const RestSettings& CurrentRestSettings() { return rest; }

bool ChecksOutsideRows() { return checks_outside_rows; }

bool IsRewriteAllowed() { return allow_rewrite; }

bool IsPushdownEnabled() { return enable_pushdown; }

}  // namespace firn
