#pragma once

#include <cstdint>
#include <string>

namespace firn {

void DefineSettings(void (*on_branch_change)(const char* name, void* extra));

int64_t MemoryLimitBytes();
int64_t CacheSizeBytes();
int StoreTimeoutSeconds();
// Empty when unset.
std::string DefaultLocationPrefix();
int CopyOnWritePercent();
int MaxSnapshotAgeSeconds();
int FileRetentionSeconds();
bool IsRewriteAllowed();
bool IsPushdownEnabled();
bool NewTablesGetWriteBuffer();
bool ChecksOutsideRows();
// Empty for main.
std::string BranchSetting();

// The settings firn.rest_*. Texts are empty when unset.
struct RestSettings {
  char* address = nullptr;
  char* certificate_file = nullptr;
  char* key_file = nullptr;
  bool allows_plain_http = false;
  int workers = 0;
  int timeout_seconds = 0;
};

const RestSettings& CurrentRestSettings();

}  // namespace firn
