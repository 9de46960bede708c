#include "engine/metadata_thinner.h"

#include <cstdio>
#include <format>
#include <ranges>
#include <thread>

#include "common/error.h"
#include "engine/parallel.h"
#include "iceberg/values/version_address.h"

namespace firn::engine {
namespace {

constexpr auto kThinningDelay = std::chrono::seconds(5);
constexpr int64_t kMostQueuedBytes = 512 << 20;  // Beyond that, the oldest file is due at once.
constexpr size_t kMostQueuedFiles = 10'000;      // Beyond that, the store is not keeping up.

}  // namespace

MetadataThinner::MetadataThinner(storage::ObjectStore& store, iceberg::MetadataStore& metadata, size_t memory_bytes)
    : store_(store),
      metadata_(metadata),
      memory_bytes_(memory_bytes),
      thinned_(memory_bytes),
      drafts_(memory_bytes / 8) {
  std::thread(&MetadataThinner::Run, this).detach();
}

void MetadataThinner::NoteWritten(const iceberg::TableMetadata& table) {
  const auto writer = iceberg::FileTag::Of(table.path);
  if (!writer) return;
  if (auto thinned = iceberg::Thin(table)) {
    const size_t bytes = thinned->text.size();
    thinned_.Put(table.path, *std::move(thinned), bytes);
  }
  // No log names a draft. It is superseded by its own transaction's numbered file, or else deleted.
  const std::string transaction = std::format("{} {} {}", table.folder, writer->owner, writer->transaction);
  const auto known = drafts_.Find(transaction);
  std::vector<std::string> drafts = known ? *known : std::vector<std::string>();
  drafts_.Erase(transaction);
  if (iceberg::IsDraft(table.path)) {
    drafts.push_back(table.path);
    drafts_.Put(transaction, drafts, drafts.size() * table.path.size());
    return;
  }
  for (const std::string& draft : drafts) Schedule(draft);

  // This transaction may still roll back, to the newest version that another one wrote. Only those before that are
  // superseded for good. A file of another database's may be that database's current one.
  const std::vector<std::string> files = table.LoggedFiles();
  bool is_superseded = false;
  for (const std::string& path : std::views::reverse(files)) {
    if (is_superseded && !IsUnscheduled(path)) continue;
    const auto tag = iceberg::FileTag::Of(path);
    if (!tag || tag->owner != writer->owner) continue;
    if (is_superseded) Schedule(path);
    is_superseded = is_superseded || tag->transaction != writer->transaction;
  }
}

bool MetadataThinner::IsUnscheduled(const std::string& path) {
  const std::lock_guard lock(mutex_);
  return !queued_.contains(path) && thinned_.Find(path) != nullptr;
}

void MetadataThinner::Schedule(const std::string& path) {
  const auto thinned = thinned_.Find(path);
  const Keyring* keyring = storage::UsingKeyring::Current();
  const std::lock_guard lock(mutex_);
  if (!thinned || queue_.size() >= kMostQueuedFiles || !queued_.insert(path).second) return;
  queue_.push_back({path, std::chrono::steady_clock::now() + kThinningDelay, thinned->saved_bytes, thinned->text.size(),
                    keyring != nullptr ? *keyring : Keyring{}});
  queued_bytes_ += thinned->saved_bytes;
  queued_text_bytes_ += thinned->text.size();
  if (queue_.size() == 1 || IsOverfull()) changed_.notify_all();
}

// Half of the memory is for the versions that are still current.
bool MetadataThinner::IsOverfull() const {
  return queued_bytes_ > kMostQueuedBytes || queued_text_bytes_ > memory_bytes_ / 2;
}

std::vector<MetadataThinner::Waiting> MetadataThinner::TakeDue() {
  std::unique_lock lock(mutex_);
  const auto is_due = [&] {
    return !queue_.empty() && (IsOverfull() || queue_.front().due <= std::chrono::steady_clock::now());
  };
  changed_.wait(lock, [&] { return !queue_.empty(); });
  changed_.wait_until(lock, queue_.front().due, is_due);
  std::vector<Waiting> due;
  for (; is_due(); queue_.pop_front()) {
    queued_bytes_ -= queue_.front().saved_bytes;
    queued_text_bytes_ -= queue_.front().text_bytes;
    queued_.erase(queue_.front().path);
    due.push_back(std::move(queue_.front()));
  }
  return due;
}

void MetadataThinner::Run() {
  while (true) {
    try {
      const std::vector<Waiting> due = TakeDue();
      ParallelFor(due.size(), kIoThreads, [&](size_t i) {
        const storage::UsingKeyring credentials(&due[i].keyring);
        try {
          Replace(due[i].path, /*may_read=*/false);
        } catch (const Error& error) {
          std::fprintf(stderr, "firn-engine: could not thin a superseded metadata file: %s\n", error.what());
        }
      });
    } catch (const std::exception& error) {
      std::fprintf(stderr, "firn-engine: %s\n", error.what());
    }
  }
}

void MetadataThinner::ThinNow(const std::string& path) { Replace(path, /*may_read=*/true); }

void MetadataThinner::Forget(const std::string& path) {
  const Claim claim(*this, path);
  thinned_.Erase(path);
}

void MetadataThinner::Replace(const std::string& path, bool may_read) try {
  const Claim claim(*this, path);
  std::optional<iceberg::ThinnedVersion> thinned;
  if (const auto held = thinned_.Find(path)) {
    thinned = *held;
    thinned_.Erase(path);
    store_.Open(path, std::nullopt);  // Throws if somebody else has deleted it.
  } else if (may_read) {
    thinned = metadata_.ReadAndThin(path);
  }
  if (!thinned) return;
  const auto file = store_.Replace(path);
  file->Write(thinned->text);
  file->Commit();
} catch (const Error& error) {
  if (error.code != sqlstate::kUndefinedFile) throw;
}

MetadataThinner::Claim::Claim(MetadataThinner& thinner, const std::string& path) : thinner_(thinner), path_(path) {
  std::unique_lock lock(thinner_.mutex_);
  thinner_.changed_.wait(lock, [&] { return thinner_.claimed_.insert(path_).second; });
}

MetadataThinner::Claim::~Claim() {
  const std::lock_guard lock(thinner_.mutex_);
  thinner_.claimed_.erase(path_);
  thinner_.changed_.notify_all();
}

}  // namespace firn::engine
