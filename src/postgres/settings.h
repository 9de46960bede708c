#pragma once

#include <cstdint>
#include <string>

namespace firn {

inline constexpr char kLocationPrefixSetting[] = "firn.default_location_prefix";
inline constexpr char kCopyOnWriteSetting[] = "firn.copy_on_write_threshold";
inline constexpr char kSnapshotAgeSetting[] = "firn.max_snapshot_age";
inline constexpr int kDefaultCopyOnWritePercent = 20;
inline constexpr int kDefaultSnapshotAgeSeconds = 1800;

void DefineSettings();

int64_t MemoryLimitBytes();
int64_t CacheSizeBytes();
int StoreTimeoutSeconds();
// Empty when unset.
std::string DefaultLocationPrefix();
int CopyOnWritePercent();
int MaxSnapshotAgeSeconds();
int FileRetentionSeconds();
bool IsPushdownEnabled();
// Empty for main.
std::string BranchSetting();

}  // namespace firn
