#include "postgres/settings.h"

#include "postgres/bridge/support.h"
#include "postgres/compat/pg_lake.h"

namespace firn {
namespace {

constexpr int kDefaultMemoryMegabytes = 2048;

int memory_megabytes = kDefaultMemoryMegabytes;
char* location_prefix = nullptr;
int copy_on_write_percent = kDefaultCopyOnWritePercent;

}  // namespace

void DefineSettings() {
  DefineCustomIntVariable("firn.memory_limit", "Memory for the engine, which serves all connections.", nullptr,
                          &memory_megabytes, kDefaultMemoryMegabytes, 64, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB, nullptr,
                          nullptr, nullptr);
  DefineCustomStringVariable(kLocationPrefixSetting, "Folder or s3:// URL under which new Iceberg tables are stored.",
                             nullptr, &location_prefix, "", PGC_SUSET, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable(kCopyOnWriteSetting, "Percentage of deleted rows above which a data file is rewritten.",
                          nullptr, &copy_on_write_percent, kDefaultCopyOnWritePercent, 0, 100, PGC_USERSET, 0, nullptr,
                          nullptr, nullptr);
  MarkGUCPrefixReserved("firn");
}

int64_t MemoryLimitBytes() { return int64_t{memory_megabytes} << 20; }

std::string DefaultLocationPrefix() { return ToUtf8(PgLakeLocationPrefix().value_or(location_prefix)); }

int CopyOnWritePercent() { return PgLakeCopyOnWritePercent().value_or(copy_on_write_percent); }

}  // namespace firn
