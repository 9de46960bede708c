#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/spill_quota.h"
#include "iceberg/file_io.h"

namespace firn::engine {

// One running request. A request may fail or be cancelled after it has written files that the backend never hears of,
// and so cannot delete. The job therefore records each new file, and deletes them unless the reply was sent. It also
// passes a cancellation on to whatever is working for the request. May be shared between threads.
class Job {
 public:
  Job(Engine& engine, std::string file_tag, std::optional<int64_t> temp_file_limit_bytes)
      : engine(engine),
        spill_quota(std::make_shared<SpillQuota>(temp_file_limit_bytes)),
        file_tag_(std::move(file_tag)) {
    ++engine.active_jobs;
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  // Deletes the files recorded since the last KeepNewFiles.
  ~Job();

  void Cancel();
  void CheckCancelled() const;

  // While it lives, `action` is called when the job is cancelled.
  class CancelHook {
   public:
    CancelHook(Job& job, std::function<void()> action);
    CancelHook(const CancelHook&) = delete;
    CancelHook& operator=(const CancelHook&) = delete;
    ~CancelHook();

   private:
    Job& job_;
    std::list<std::function<void()>>::iterator entry_;
  };

  iceberg::FileNamer Namer(const std::string& table_folder) const { return {table_folder, file_tag_}; }
  // Call it before writing the file: a write that fails may still leave the file behind.
  void RecordNewFile(const std::string& path);
  // Deletes a recorded file now.
  void DiscardNewFile(const std::string& path);
  std::vector<std::string> NewFiles();
  // Call it once the reply is sent. From then on the backend is responsible for the files.
  void KeepNewFiles();

  Engine& engine;
  const std::shared_ptr<SpillQuota> spill_quota;

 private:
  const std::string file_tag_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::list<std::function<void()>> cancel_hooks_;
  std::vector<std::string> new_files_;
};

// Deletes files that nothing refers to. One that cannot be deleted is logged and left as an orphan.
void DiscardFiles(Engine& engine, const std::vector<std::string>& paths) noexcept;

}  // namespace firn::engine
