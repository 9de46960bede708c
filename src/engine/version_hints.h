#pragma once

// DuckDB and others find a table by its folder alone, through metadata/version-hint.text. The hint must never name a
// version that has not committed, and no commit should wait for it. So a thread writes it just after each commit.

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>

#include "common/keyring.h"
#include "storage/object_store.h"

namespace firn::engine {

inline std::string VersionHintOf(const std::string& folder) { return folder + "/metadata/version-hint.text"; }

// May be shared between threads. Lives as long as the process.
class VersionHints {
 public:
  explicit VersionHints(storage::ObjectStore& store);

  // Calls for one table come in the order of its commits.
  void Note(const std::string& metadata_location);
  // For a hint that a crash has left behind, or that an earlier release did not write. It never moves one back.
  void Repair(const std::string& metadata_location);
  // Call it before deleting a table, or its hint could come back.
  void Forget(const std::string& folder);

 private:
  struct Wanted {
    std::string metadata_location;
    Keyring keyring;
  };

  [[noreturn]] void Run();
  void Write(const std::string& metadata_location);

  storage::ObjectStore& store_;
  std::mutex writing_;  // Taken before `mutex_`.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Wanted> wanted_;  // By folder.
};

}  // namespace firn::engine
