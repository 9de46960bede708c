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
// Empty for main.
std::string BranchSetting();

}  // namespace firn
