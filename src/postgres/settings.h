#pragma once

#include <cstdint>
#include <string>

namespace firn {

inline constexpr char kLocationPrefixSetting[] = "firn.default_location_prefix";
inline constexpr char kCopyOnWriteSetting[] = "firn.copy_on_write_threshold";
inline constexpr int kDefaultCopyOnWritePercent = 20;

void DefineSettings();

int64_t MemoryLimitBytes();
// Empty when unset.
std::string DefaultLocationPrefix();
int CopyOnWritePercent();

}  // namespace firn
