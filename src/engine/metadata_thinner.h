#pragma once

// Replaces superseded metadata files by their thinned versions (iceberg/thinning.h).
//
// A table with a long history can write gigabytes of metadata between two visits of the worker, and parsing a file
// takes longer than the commit that wrote it. So each version is thinned as it is written, while it is in memory. The
// text waits here, and a thread puts it in place a few seconds after the version was superseded: an engine that has
// just asked the catalog still finds the whole file. VACUUM does the files that this has missed, as after a restart.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_set>

#include "common/keyring.h"
#include "common/lru_cache.h"
#include "iceberg/metadata_store.h"
#include "storage/object_store.h"

namespace firn::engine {

// May be shared between threads. Lives as long as the process.
class MetadataThinner {
 public:
  MetadataThinner(storage::ObjectStore& store, iceberg::MetadataStore& metadata, size_t memory_bytes);

  // Call it for each version that has been written. It schedules the earlier ones that are certainly superseded.
  void NoteWritten(const iceberg::TableMetadata& table);
  // For a file that is superseded. Throws Error.
  void ThinNow(const std::string& path);
  // Call it before deleting a file, or the thinned version could bring the file back.
  void Forget(const std::string& path);

 private:
  struct Waiting {
    std::string path;
    std::chrono::steady_clock::time_point due;
    int64_t saved_bytes = 0;
    size_t text_bytes = 0;
    Keyring keyring;  // Of the commit that superseded it.
  };

  // While it lives, no other thread replaces or forgets the file.
  class Claim {
   public:
    Claim(MetadataThinner& thinner, const std::string& path);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    MetadataThinner& thinner_;
    const std::string& path_;
  };

  bool IsUnscheduled(const std::string& path);
  void Schedule(const std::string& path);
  bool IsOverfull() const;
  [[noreturn]] void Run();
  std::vector<Waiting> TakeDue();
  // Without `may_read`, it does nothing unless the thinned version is in memory.
  void Replace(const std::string& path, bool may_read);

  storage::ObjectStore& store_;
  iceberg::MetadataStore& metadata_;
  const size_t memory_bytes_;
  LruCache<iceberg::ThinnedVersion> thinned_;  // By path.
  LruCache<std::vector<std::string>> drafts_;  // By table and transaction.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Waiting> queue_;
  std::unordered_set<std::string> queued_;
  int64_t queued_bytes_ = 0;  // What the queue would save.
  size_t queued_text_bytes_ = 0;
  std::unordered_set<std::string> claimed_;
};

}  // namespace firn::engine
