#include "engine/maintenance/clean_up.h"

#include <algorithm>

#include "common/url.h"
#include "engine/parallel.h"
#include "engine/table_versions.h"
#include "iceberg/expiry.h"

namespace firn::engine {
namespace {

constexpr int kPartitionFolderDepth = 16;  // Other engines make a folder for each partition field.

iceberg::ExpiryRule RuleOf(const protocol::ExpiryPlan& plan) {
  return {plan.now_ms, plan.max_age_ms, plan.ages_from_replacement};
}

std::vector<std::string> ListTable(Job& job, const std::string& folder, int depth) {
  std::vector<std::string> urls = job.engine.store.List(folder + "/data", depth);
  std::ranges::move(job.engine.store.List(folder + "/metadata", depth), std::back_inserter(urls));
  return urls;
}

void Delete(Job& job, const std::string& url) {
  job.CheckCancelled();
  const std::string name(FileNameOf(url));
  // An engine that writes through Hadoop leaves a ".NAME.crc" beside each local file, which no metadata refers to.
  if (IsLocal(url) && !iceberg::FileTag::Of(url))
    job.engine.store.Delete(url.substr(0, url.size() - name.size()) + "." + name + ".crc");
  job.engine.store.Delete(url);
}

void DeleteAll(Job& job, const std::vector<std::string>& urls) {
  ParallelFor(urls.size(), kIoThreads, [&](size_t i) { Delete(job, urls[i]); });
}

}  // namespace

protocol::PlanExpiryRequest::Reply PlanExpiry(Job& job, const protocol::PlanExpiryRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  protocol::ExpiryPlan plan{iceberg::NextTimestamp(*table->document), request.max_age_ms,
                            request.ages_from_replacement};
  const std::set<int64_t> expired = iceberg::ExpiredSnapshots(*table, RuleOf(plan));
  const auto next = iceberg::Expire(*table, expired, RuleOf(plan), job.Namer(table->folder));
  if (!next) return {};
  plan.snapshots.assign(expired.begin(), expired.end());
  const std::set<std::string> kept = iceberg::ReachableFiles(job.engine.metadata, *next, /*is_lenient=*/false);
  std::vector<std::string> freed;
  std::ranges::copy_if(iceberg::ReachableFiles(job.engine.metadata, *table, /*is_lenient=*/true),
                       std::back_inserter(freed),
                       [&](const std::string& url) { return !kept.contains(url) && IsInside(url, table->folder); });
  return {std::move(plan), std::move(freed)};
}

protocol::ExpireRequest::Reply Expire(Job& job, const protocol::ExpireRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  const std::set<int64_t> planned(request.plan.snapshots.begin(), request.plan.snapshots.end());
  iceberg::ExpiryRule rule = RuleOf(request.plan);
  if (!std::ranges::includes(iceberg::ExpiredSnapshots(*table, rule), planned)) return std::nullopt;
  auto next = iceberg::Expire(*table, planned, rule, job.Namer(table->folder));
  return next ? std::optional(Save(job, *std::move(next), {})) : std::nullopt;
}

std::vector<std::string> FindOrphans(Job& job, const protocol::FindOrphansRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  const std::set<std::string> reachable = iceberg::ReachableFiles(job.engine.metadata, *table, /*is_lenient=*/false);
  std::vector<std::string> urls = ListTable(job, table->folder, 0);
  std::erase_if(urls, [&](const std::string& url) {
    const auto tag = iceberg::FileTag::Of(url);
    return !tag || tag->owner != request.owner || tag->transaction >= request.next_transaction ||
           std::ranges::count(request.running, tag->transaction) > 0 || reachable.contains(url);
  });
  return urls;
}

void DeleteFiles(Job& job, const protocol::DeleteFilesRequest& request) {
  std::set<std::string> reachable;
  if (!request.metadata_location.empty()) {
    reachable = iceberg::ReachableFiles(job.engine.metadata, *job.engine.metadata.Table(request.metadata_location),
                                        /*is_lenient=*/false);
  }
  std::vector<std::string> urls = request.paths;
  std::erase_if(urls,
                [&](const std::string& url) { return reachable.contains(url) || !IsInside(url, request.folder); });
  DeleteAll(job, urls);
}

int64_t Purge(Job& job, const protocol::PurgeRequest& request) {
  std::set<std::string> reachable;
  try {
    reachable = iceberg::ReachableFiles(job.engine.metadata, *job.engine.metadata.Table(request.metadata_location),
                                        /*is_lenient=*/true);
  } catch (const Error& error) {
    if (error.code != sqlstate::kUndefinedFile && error.code != sqlstate::kDataCorrupted) throw;
  }
  std::vector<std::string> data = ListTable(job, request.folder, kPartitionFolderDepth);
  std::erase_if(data, [&](const std::string& url) {
    return url == request.metadata_location ||
           (!reachable.contains(url) && iceberg::FileTag::Of(url).value_or(iceberg::FileTag{}).owner != request.owner);
  });
  // Metadata goes last, so that an interrupted run can find the rest again.
  const auto metadata = std::ranges::stable_partition(
      data, [&](const std::string& url) { return IsInside(url, request.folder + "/data"); });
  DeleteAll(job, {data.begin(), metadata.begin()});
  DeleteAll(job, {metadata.begin(), metadata.end()});
  Delete(job, request.metadata_location);
  return std::ssize(data) + 1;
}

}  // namespace firn::engine
