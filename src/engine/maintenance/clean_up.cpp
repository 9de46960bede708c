#include "engine/maintenance/clean_up.h"

#include <algorithm>

#include "common/json.h"
#include "common/url.h"
#include "engine/external/registration.h"
#include "engine/maintenance/folder_contents.h"
#include "engine/parallel.h"
#include "engine/table_versions.h"
#include "iceberg/expiry.h"
#include "iceberg/values/version_address.h"

namespace firn::engine {
namespace {

// A thinned file is not told by its name. A sweep reads those that are this much larger than twice the table's fields.
constexpr int64_t kWholeFileMargin = 96 << 10;
// It leaves the last few whole: another engine may be about to read one that the catalog has just named.
constexpr size_t kRecentVersions = 4;

void Delete(Job& job, const std::string& url) {
  job.CheckCancelled();
  const std::string name(FileNameOf(url));
  // An engine that writes through Hadoop leaves a ".NAME.crc" beside each local file, which no metadata refers to.
  if (IsLocal(url) && !iceberg::FileTag::Of(url))
    job.engine.store.Delete(url.substr(0, url.size() - name.size()) + "." + name + ".crc");
  job.engine.thinner.Forget(url);
  job.engine.store.Delete(url);
}

void DeleteAll(Job& job, const std::vector<std::string>& urls) {
  ParallelFor(urls.size(), kIoThreads, [&](size_t i) { Delete(job, urls[i]); });
}

// On S3, release 0.2 and other programs leave an empty object for a folder when they delete a file in it.
void DeleteFolderMarkers(Job& job, const std::string& folder) {
  if (SchemeOf(folder) != "s3") return;
  for (const char* inner : {"/data/", "/metadata/", "/"}) job.engine.store.Delete(folder + inner);
}

void ThinMissedFiles(Job& job, const iceberg::TableMetadata& table, const std::vector<storage::ListedFile>& files) {
  std::vector<std::string> recent = table.LoggedFiles();
  recent.erase(recent.begin(), recent.end() - static_cast<ptrdiff_t>(std::min(recent.size(), kRecentVersions)));
  recent.push_back(table.path);
  const int64_t least_bytes = 2 * std::ssize(table.document.WithoutHistory().dump()) + kWholeFileMargin;
  for (const storage::ListedFile& file : files) {
    const bool is_version = file.url.ends_with(".metadata.json") || iceberg::IsDraft(file.url);
    if (file.bytes < least_bytes || !is_version || std::ranges::count(recent, file.url) > 0) continue;
    job.CheckCancelled();
    try {
      job.engine.thinner.ThinNow(file.url);
    } catch (const Error& error) {
      // A crash may have left half a file, and a store may forbid replacing one. Neither must stop the deleting.
      if (error.code != sqlstate::kDataCorrupted && error.code != sqlstate::kInsufficientPrivilege) throw;
    }
  }
}

}  // namespace

protocol::PlanExpiryRequest::Reply PlanExpiry(Job& job, const protocol::PlanExpiryRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  if (!iceberg::MayDeleteFiles(*table)) {
    if (!request.rule.keeps_only_refs) return {};
    throw Error(sqlstate::kNotInPrerequisiteState, "cannot purge a table whose property gc.enabled is false",
                "Another table may be sharing its files.", "Remove that property in the engine that set it.");
  }
  iceberg::ExpiryRule rule = request.rule;
  rule.now_ms = iceberg::NextTimestamp(*table->document);
  const std::set<int64_t> expired = iceberg::ExpiredSnapshots(*table, rule);
  const auto next = iceberg::Expire(*table, expired, rule, job.Namer(table->folder));
  if (!next) return {};
  protocol::PlanExpiryRequest::Reply reply{protocol::ExpiryPlan{rule, {expired.begin(), expired.end()}}};
  const std::set<std::string> kept = iceberg::ReachableFiles(job.engine.metadata, *next, /*is_lenient=*/false);
  for (const std::string& url : iceberg::ReachableFiles(job.engine.metadata, *table, /*is_lenient=*/true)) {
    if (!kept.contains(url)) (IsInside(url, table->folder) ? reply.freed : reply.freed_outside).push_back(url);
  }
  return reply;
}

protocol::ExpireRequest::Reply Expire(Job& job, const protocol::ExpireRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  const std::set<int64_t> planned(request.plan.snapshots.begin(), request.plan.snapshots.end());
  if (!std::ranges::includes(iceberg::ExpiredSnapshots(*table, request.plan.rule), planned)) return std::nullopt;
  auto next = iceberg::Expire(*table, planned, request.plan.rule, job.Namer(table->folder));
  return next ? std::optional(Save(job, *std::move(next), {})) : std::nullopt;
}

std::vector<std::string> Sweep(Job& job, const protocol::SweepRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  if (request.owns_table) job.engine.hints.Repair(table->path);
  if (!iceberg::MayDeleteFiles(*table)) return {};
  std::vector<storage::ListedFile> files = ListTable(job, table->folder, /*with_partition_folders=*/false);
  const std::set<std::string> needed = NeededFiles(job, *table, files, /*is_lenient=*/false);
  std::erase_if(files, [&](const storage::ListedFile& file) { return !IsWrittenBy(request.writers, file.url); });
  ThinMissedFiles(job, *table, files);
  std::vector<std::string> orphans;
  for (storage::ListedFile& file : files) {
    if (!needed.contains(file.url)) orphans.push_back(std::move(file.url));
  }
  return orphans;
}

int64_t DeleteFiles(Job& job, const protocol::DeleteFilesRequest& request) {
  std::set<std::string> reachable;
  if (!request.metadata_location.empty()) {
    const auto table = job.engine.metadata.Table(request.metadata_location);
    if (!iceberg::MayDeleteFiles(*table)) return 0;
    reachable = iceberg::ReachableFiles(job.engine.metadata, *table, /*is_lenient=*/false);
  }
  std::vector<std::string> urls = request.paths;
  std::erase_if(urls,
                [&](const std::string& url) { return reachable.contains(url) || !IsInside(url, request.folder); });
  DeleteAll(job, urls);
  return std::ssize(urls);
}

protocol::DeleteTableRequest::Reply DeleteTable(Job& job, const protocol::DeleteTableRequest& request) {
  job.engine.hints.Forget(request.folder);
  std::vector<storage::ListedFile> files = ListTable(job, request.folder, /*with_partition_folders=*/true);
  std::set<std::string> reachable;
  try {
    const auto table = job.engine.metadata.Table(request.metadata_location);
    if (IsRegisteredElsewhere(*table, files) || !iceberg::MayDeleteFiles(*table)) return {.is_done = true};
    reachable = iceberg::ReachableFiles(job.engine.metadata, *table, /*is_lenient=*/true);
  } catch (const Error& error) {
    if (error.code != sqlstate::kUndefinedFile && error.code != sqlstate::kDataCorrupted) throw;
  }
  // Our own files are known by their names, and others' only through the metadata. So those go first, and their
  // metadata after their data: an interrupted run can then find the rest again.
  std::vector<std::string> others_data;
  std::vector<std::string> others_metadata;
  std::vector<std::string> own;
  for (storage::ListedFile& file : files) {
    if (file.url == request.metadata_location) continue;
    if (iceberg::FileTag::Of(file.url).value_or(iceberg::FileTag{}).owner == request.owner ||
        IsUnfinishedThinning(file.url) || IsOwnerMark(file.url) || file.url == VersionHintOf(request.folder)) {
      own.push_back(std::move(file.url));
    } else if (reachable.contains(file.url)) {
      (IsInside(file.url, request.folder + "/data") ? others_data : others_metadata).push_back(std::move(file.url));
    }
  }
  const bool is_done = std::ssize(own) <= request.most_files.value_or(INT64_MAX);
  if (!is_done) own.resize(*request.most_files);
  DeleteAll(job, others_data);
  DeleteAll(job, others_metadata);
  DeleteAll(job, own);
  if (is_done) {
    DeleteFolderMarkers(job, request.folder);
    Delete(job, request.metadata_location);
  }
  return {std::ssize(others_data) + std::ssize(others_metadata) + std::ssize(own) + (is_done ? 1 : 0), is_done};
}

void DeleteFolder(Job& job, const std::string& folder) {
  job.engine.hints.Forget(folder);
  DeleteFolderMarkers(job, folder);
  std::vector<std::string> urls;
  for (storage::ListedFile& file : ListTable(job, folder, /*with_partition_folders=*/true))
    urls.push_back(std::move(file.url));
  if (urls.empty()) return;
  // A local folder goes with its last file, which must therefore be deleted alone.
  const std::string last = std::move(urls.back());
  urls.pop_back();
  DeleteAll(job, urls);
  Delete(job, last);
  job.engine.data_files.Evict([&](const std::string& url) { return IsInside(url, folder); });
}

void Evict(Job& job, const protocol::EvictRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  const std::set<std::string> reachable = iceberg::ReachableFiles(job.engine.metadata, *table, /*is_lenient=*/false);
  job.engine.lookup_cache.Clear();
  job.engine.data_files.Evict([&](const std::string& url) {
    const bool may_be_its = IsInside(url, table->folder) || (request.had_outside_files && !iceberg::FileTag::Of(url));
    return may_be_its && !reachable.contains(CanonicalUrl(url));
  });
}

}  // namespace firn::engine
