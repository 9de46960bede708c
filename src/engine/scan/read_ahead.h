#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "engine/data_files.h"
#include "engine/scan/scan_source.h"
#include "storage/current_keyring.h"

namespace firn::engine {

// Each of DuckDB's threads reads one range at a time and waits for it, which is slow on an object store. When a scan
// misses the disk cache, this fetches the column chunks that it will probably read next into that cache, many at once.
// The scan does not depend on it, so a failure only stops the reading ahead.
class ReadAhead : public std::enable_shared_from_this<ReadAhead> {
 public:
  // `source` must live until Stop.
  ReadAhead(DataFiles& files, const ScanSource& source);

  // `file` is an index into the source's files. May be called from several threads.
  void OnMiss(size_t file, int64_t offset);
  // Drops the queued requests, without waiting for those under way.
  void Stop();

 private:
  struct Range {
    int64_t start = 0;
    int64_t end = 0;
  };
  struct File {
    std::string url;
    int64_t bytes = 0;
    int misses = 0;
    std::once_flag footer_read;
    std::deque<Range> ranges;  // Of the scan's columns, and not yet asked for.
  };

  std::deque<Range> RangesOf(const File& file) const;
  // Queues requests for about `budget` bytes of the ranges after `offset`.
  void FetchFrom(File& file, int64_t offset, int64_t budget);
  // With the mutex held.
  void Queue(std::function<void()> task);
  void Work();

  DataFiles& files_;
  std::set<iceberg::FieldId> columns_;
  std::mutex mutex_;
  const ScanSource* source_;  // Null once stopped.
  const Keyring* request_keyring_ = storage::UsingKeyring::Current();
  Keyring keyring_;               // A copy from the first miss on, since the threads may outlive the request.
  std::map<size_t, File> begun_;  // By index in the source. Tasks refer to the entries, so none is erased.
  std::deque<std::function<void()>> tasks_;
};

}  // namespace firn::engine
