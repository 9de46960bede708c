#include "engine/maintenance/compaction.h"

#include <algorithm>
#include <set>
#include <thread>

#include "engine/parallel.h"
#include "engine/scan/deleted_rows.h"
#include "engine/write/file_settings.h"
#include "engine/write/rewrite.h"
#include "iceberg/commit.h"
#include "iceberg/history.h"
#include "protocol/wire.h"

namespace firn::engine {
namespace {

using Effort = protocol::CompactRequest::Effort;
using Files = std::vector<ScanFile>;

// The limits of one step. A step may exceed them by the file or two that it needs to make progress.
constexpr int64_t kStepBytes = 512 << 20;
constexpr int64_t kWorkerStepBytes = 128 << 20;
constexpr int64_t kStepFiles = 2000;
constexpr size_t kStepPartitions = 16;

// The thresholds of the background worker (Effort::kAboveThresholds).
constexpr size_t kSmallFiles = 5;
constexpr int64_t kDeletedPercent = 10;
constexpr size_t kSharedDeleteFiles = 5;
constexpr int kManifests = 20;
// A file is merged only once the smaller files add up to a quarter of its size, so a row is rewritten only a few times.
constexpr int64_t kLargestShare = 4;
constexpr int64_t kTrivialBytes = 1 << 20;

int64_t BytesOf(const ScanFile& file) { return file.file->bytes; }

class Compaction {
 public:
  Compaction(Job& job, const protocol::CompactRequest& request, const iceberg::TableMetadata& table)
      : job_(job), request_(request), table_(table) {}

  protocol::CompactRequest::Reply Run() && {
    reply_.last_sequence = request_.last_sequence.value_or(table_.last_sequence);
    const Files files = FilesWithDeletes(job_, request_.metadata_location, request_.refuses_outside_files);
    std::map<std::string, Files> partitions;
    for (const ScanFile& file : files) {
      partitions[std::to_string(file.file->spec_id) + std::string(protocol::Encode(file.file->partition).view())]
          .push_back(file);
    }
    for (auto& [key, members] : partitions) AddToStep(Choose(std::move(members)));

    iceberg::FileChanges changes{.is_compaction = true, .removed = ObsoleteDeleteFiles(files)};
    const bool is_worker = request_.effort == Effort::kAboveThresholds;
    const bool merges_manifests =
        request_.effort != Effort::kPurge &&
        iceberg::HasManifestsToMerge(job_.engine.metadata, table_, is_worker ? kManifests : 2);
    if (groups_.empty() && changes.removed.size() < (is_worker ? kSharedDeleteFiles : 1) && !merges_manifests)
      return reply_;
    if (!request_.plan_only) Rewrite(changes);
    reply_.changes = std::move(changes);
    return std::move(reply_);
  }

 private:
  bool NeedsRewrite(const ScanFile& file) const {
    if (request_.effort == Effort::kFull) return file.file->file_sequence <= reply_.last_sequence;
    if (request_.effort == Effort::kPurge) return file.deleted && file.file->sequence <= reply_.last_sequence;
    if (!file.deleted || request_.effort == Effort::kUntilDone) return file.deleted != nullptr;
    const int64_t rows = file.file->record_count;
    return (rows - file.LiveRows()) * 100 >= rows * kDeletedPercent || file.deletes.size() >= kSharedDeleteFiles;
  }

  bool IsSmall(const ScanFile& file) const {
    return BytesOf(file) < table_.TargetFileBytes() / 4 * 3 &&
           settings_.FilterBytes(file.file->record_count) < job_.engine.FilterBudget() / 4 * 3;
  }

  // The size that a small file must not exceed to be merged; 0 if there are too few.
  int64_t MergeLimit(const Files& partition) const {
    std::vector<int64_t> sizes;
    int64_t total = 0;
    for (const ScanFile& file : partition) {
      if (!IsSmall(file)) continue;
      sizes.push_back(BytesOf(file));
      total += BytesOf(file);
    }
    std::ranges::sort(sizes);
    const bool is_worker = request_.effort == Effort::kAboveThresholds;
    while (is_worker && !sizes.empty()) {
      total -= sizes.back();
      if (sizes.back() <= std::max(total * kLargestShare, kTrivialBytes)) break;
      sizes.pop_back();
    }
    const size_t fewest_files = is_worker ? kSmallFiles : 2;
    if (request_.effort == Effort::kFull || request_.effort == Effort::kPurge || sizes.size() < fewest_files) return 0;
    return sizes.back();
  }

  Files Choose(Files partition) const {
    const int64_t limit = MergeLimit(partition);
    std::erase_if(partition, [&](const ScanFile& file) {
      return (BytesOf(file) > limit || !IsSmall(file)) && !NeedsRewrite(file);
    });
    return partition;
  }

  // Adds as many of one partition's chosen files as the step has room for. Rewriting one small file alone would gain
  // nothing, so a second is taken even if there is no room.
  void AddToStep(const Files& chosen) {
    const int64_t budget = request_.effort == Effort::kAboveThresholds ? kWorkerStepBytes : kStepBytes;
    const auto has_room = [&] { return reply_.bytes < budget && reply_.files < kStepFiles; };
    const bool takes_part = has_room() && groups_.size() < kStepPartitions;
    Files group;
    for (const ScanFile& file : chosen) {
      reply_.files_left += 1;
      reply_.bytes_left += BytesOf(file);
      if (!takes_part || (!has_room() && (group.size() > 1 || NeedsRewrite(group[0])))) continue;
      reply_.files += 1;
      reply_.bytes += BytesOf(file);
      reply_.deleted_rows += file.file->record_count - file.LiveRows();
      group.push_back(file);
      taken_.insert(file.file->path);
    }
    if (group.empty()) return;
    // Effort::kFull rewrites into the current partition spec, where rows of different old partitions may share a file.
    // So it has a single group.
    if (request_.effort != Effort::kFull || groups_.empty()) groups_.emplace_back();
    std::ranges::move(group, std::back_inserter(groups_.back()));
  }

  // The delete files that apply to no data file which has deleted rows and remains after this step.
  std::vector<std::string> ObsoleteDeleteFiles(const Files& files) const {
    std::set<std::string> needed;
    for (const ScanFile& file : files) {
      if (!file.deleted || taken_.contains(file.file->path)) continue;
      for (const ScanFile::Deletes& deletes : file.deletes) needed.insert(deletes.file->Key());
    }
    std::vector<std::string> obsolete;
    const auto manifests = job_.engine.metadata.Manifests(table_);
    for (const iceberg::ManifestFile& manifest : *manifests) {
      if (!manifest.holds_deletes) continue;
      for (const iceberg::SharedFile& deletes : job_.engine.metadata.Files(manifest)) {
        // A purge leaves later commits alone, or steady deletes would keep it going for ever.
        if (request_.effort == Effort::kPurge && deletes->file_sequence > reply_.last_sequence) continue;
        if (!needed.contains(deletes->Key())) obsolete.push_back(deletes->Key());
      }
    }
    return obsolete;
  }

  void Rewrite(iceberg::FileChanges& changes) {
    std::vector<std::vector<iceberg::DataFile>> written(groups_.size());
    // One sort may need all of DuckDB's memory, so a sorted table's groups are rewritten one at a time.
    const size_t threads = table_.sort_order.fields.empty() ? std::thread::hardware_concurrency() : 1;
    ParallelFor(groups_.size(), threads, [&](size_t i) {
      const int32_t spec = request_.effort == Effort::kFull ? table_.default_spec_id : groups_[i][0].file->spec_id;
      SharedMoves moves;
      written[i] = RewriteFiles(job_, table_, request_.schema, table_.Spec(spec), groups_[i], &moves);
      job_.engine.moves.Add(request_.transaction, std::move(moves));
    });
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const ScanFile& file : groups_[i]) {
        changes.removed.push_back(file.file->path);
        changes.expected[file.file->path] = file.CommittedDeleteKeys();
      }
      std::ranges::move(written[i], std::back_inserter(changes.added));
    }
  }

  Job& job_;
  const protocol::CompactRequest& request_;
  const iceberg::TableMetadata& table_;
  const FileSettings settings_ = FileSettings::Of(table_);
  std::vector<Files> groups_;
  std::set<std::string> taken_;
  protocol::CompactRequest::Reply reply_;
};

}  // namespace

protocol::CompactRequest::Reply Compact(Job& job, const protocol::CompactRequest& request) {
  job.engine.moves.ForgetBefore(request.oldest_transaction);
  const auto table = job.engine.metadata.Table(request.metadata_location);
  if (request.effort != Effort::kFull) {
    if (auto branch = iceberg::FindUnpublishedBranch(*table)) return {.waiting_branch = *std::move(branch)};
  }
  return Compaction(job, request, *table).Run();
}

}  // namespace firn::engine
