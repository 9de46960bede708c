#include "engine/duck/path_entries.h"

#include <duckdb/main/database.hpp>
#include <duckdb/storage/external_file_cache.hpp>

namespace firn::engine {
namespace {

using FileCache = duckdb::ExternalFileCache;

// Its interface can only drop all entries, which a busy engine never may. An explicit instantiation may name private
// members.
void EraseEntry(FileCache& cache, const std::string& path);

template <auto kLock, auto kEntries>
struct PrivateMembers {
  friend void EraseEntry(FileCache& cache, const std::string& path) {
    const std::lock_guard lock(cache.*kLock);
    (cache.*kEntries).erase(path);
  }
};
template struct PrivateMembers<&FileCache::lock, &FileCache::cached_files>;

}  // namespace

std::shared_ptr<void> PathEntries::Use(std::vector<std::string> paths) {
  {
    const std::lock_guard lock(mutex_);
    for (const std::string& path : paths) ++users_[path];
  }
  return {nullptr, [this, paths = std::move(paths)](void* /*unused*/) { Release(paths); }};
}

void PathEntries::Release(const std::vector<std::string>& paths) {
  const std::lock_guard lock(mutex_);
  for (const std::string& path : paths) {
    if (--users_[path] > 0) continue;
    users_.erase(path);
    EraseEntry(instance_.GetExternalFileCache(), path);
  }
}

}  // namespace firn::engine
