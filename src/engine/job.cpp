#include "engine/job.h"

#include <cstdio>

#include "common/error.h"

namespace firn::engine {

Job::~Job() {
  DiscardFiles(engine, new_files_);
  --engine.active_jobs;
}

void Job::Cancel() {
  cancelled_ = true;
  const std::lock_guard lock(mutex_);
  for (const auto& hook : cancel_hooks_) hook();
}

void Job::CheckCancelled() const {
  if (cancelled_) throw Error(sqlstate::kQueryCanceled, "the request was cancelled");
}

Job::CancelHook::CancelHook(Job& job, std::function<void()> action) : job_(job) {
  const std::lock_guard lock(job_.mutex_);
  entry_ = job_.cancel_hooks_.insert(job_.cancel_hooks_.end(), std::move(action));
}

Job::CancelHook::~CancelHook() {
  const std::lock_guard lock(job_.mutex_);
  job_.cancel_hooks_.erase(entry_);
}

void Job::RecordNewFile(const std::string& path) {
  const std::lock_guard lock(mutex_);
  new_files_.push_back(path);
}

void Job::DiscardNewFile(const std::string& path) {
  DiscardFiles(engine, {path});
  const std::lock_guard lock(mutex_);
  std::erase(new_files_, path);
}

std::vector<std::string> Job::NewFiles() {
  const std::lock_guard lock(mutex_);
  return new_files_;
}

void Job::KeepNewFiles() {
  const std::lock_guard lock(mutex_);
  new_files_.clear();
}

void DiscardFiles(Engine& engine, const std::vector<std::string>& paths) noexcept {
  // Newest first, so that a new table's first metadata file is the last to go.
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    try {
      engine.thinner.Forget(*path);
      engine.store.Delete(*path);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "firn-engine: %s\n", error.what());
    }
  }
}

}  // namespace firn::engine
