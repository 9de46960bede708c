#include "engine/maintenance/folder_contents.h"

#include <algorithm>

#include "common/url.h"
#include "engine/external/registration.h"
#include "iceberg/expiry.h"
#include "storage/location.h"

namespace firn::engine {
namespace {

constexpr int kPartitionFolderDepth = 16;  // One folder for each partition field.
constexpr int kTableFolderDepth = 3;       // Below its location: database, schema, table.
constexpr char kOwnerMarkSuffix[] = ".owner";
constexpr char kGivenAwaySuffix[] = ".no.owner";

std::set<std::string> CurrentDataAndDeleteFiles(Job& job, const iceberg::TableMetadata& table) {
  std::set<std::string> files;
  const auto manifests = job.engine.metadata.Manifests(table);
  for (const iceberg::ManifestFile& manifest : *manifests) {
    for (const iceberg::SharedFile& file : job.engine.metadata.Files(manifest)) files.insert(CanonicalUrl(file->path));
  }
  return files;
}

void FindTableFolders(Job& job, const std::string& folder, int depth, std::vector<std::string>& found) {
  job.CheckCancelled();
  if (storage::IsOurTableFolder(folder)) {
    found.push_back(folder);
    return;
  }
  if (depth == 0) return;
  for (const std::string& inner : job.engine.store.ListFolders(folder)) FindTableFolders(job, inner, depth - 1, found);
}

}  // namespace

std::vector<storage::ListedFile> ListTable(Job& job, const std::string& folder, bool with_partition_folders) {
  const int depth = with_partition_folders ? kPartitionFolderDepth : 0;
  std::vector<storage::ListedFile> files = job.engine.store.List(folder + "/data", depth);
  std::ranges::move(job.engine.store.List(folder + "/metadata", depth), std::back_inserter(files));
  return files;
}

bool IsUnfinishedThinning(const std::string& url) {
  const std::string_view name = FileNameOf(url);
  return name.starts_with(storage::kReplacementPrefix) && url.ends_with("/metadata/" + std::string(name));
}

std::string MarkOwner(Job& job, const protocol::MarkOwnerRequest& request) {
  const std::string path =
      job.Namer(request.folder).MetadataPath("", request.gives_away ? kGivenAwaySuffix : kOwnerMarkSuffix);
  job.RecordNewFile(path);
  job.engine.io.Write({{path, ""}});
  return path;
}

bool IsOwnerMark(const std::string& url) {
  return (url.ends_with(kOwnerMarkSuffix) && iceberg::FileTag::Of(url)) || IsRegistrationMark(url);
}

std::set<std::string> NeededFiles(Job& job, const iceberg::TableMetadata& table,
                                  const std::vector<storage::ListedFile>& files, bool is_lenient) {
  std::set<std::string> needed = iceberg::ReachableFiles(job.engine.metadata, table, is_lenient);
  needed.insert(VersionHintOf(table.folder));
  // The version that added a snapshot was written by the same transaction as that snapshot's manifest list.
  std::set<iceberg::FileTag> writers;
  for (const iceberg::Snapshot& snapshot : iceberg::UnnamedSnapshots(table)) {
    if (const auto tag = iceberg::FileTag::Of(snapshot.manifest_list)) writers.insert(*tag);
  }
  std::multimap<int64_t, const std::string*> versions;
  int64_t first_needed = INT64_MAX;
  for (const storage::ListedFile& file : files) {
    if (IsOwnerMark(file.url)) needed.insert(file.url);
    const auto tag = file.url.ends_with(".metadata.json") ? iceberg::FileTag::Of(file.url) : std::nullopt;
    const auto number = iceberg::VersionNumberOf(file.url);
    if (!tag || !number) continue;
    versions.emplace(*number, &file.url);
    if (writers.contains(*tag)) first_needed = std::min(first_needed, *number);
  }
  // One with the current number or a higher one was never committed.
  const int64_t current = iceberg::VersionNumberOf(table.path).value_or(INT64_MAX);
  for (auto next = versions.lower_bound(first_needed); next != versions.end() && next->first < current; ++next)
    needed.insert(*next->second);
  return needed;
}

bool IsWrittenBy(const protocol::EndedWriters& writers, const std::string& url) {
  const auto tag = iceberg::FileTag::Of(url);
  return tag ? tag->owner == writers.owner && writers.HasEnded(tag->transaction) : IsUnfinishedThinning(url);
}

protocol::StorageRequest::Reply MeasureStorage(Job& job, const protocol::StorageRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  const std::set<std::string> current = CurrentDataAndDeleteFiles(job, *table);
  const std::vector<storage::ListedFile> files = ListTable(job, table->folder, /*with_partition_folders=*/true);
  const std::set<std::string> needed = NeededFiles(job, *table, files, /*is_lenient=*/true);
  protocol::StorageRequest::Reply reply;
  for (const storage::ListedFile& file : files) {
    if (current.contains(file.url)) {
      reply.data_bytes += file.bytes;
    } else if (needed.contains(file.url)) {
      (IsInside(file.url, table->folder + "/data") ? reply.history_bytes : reply.metadata_bytes) += file.bytes;
    } else if (IsWrittenBy(request.writers, file.url)) {
      reply.orphan_bytes += file.bytes;
    } else if (iceberg::FileTag::Of(file.url).value_or(iceberg::FileTag{}).owner == request.writers.owner) {
      reply.running_bytes += file.bytes;
    } else if (IsLocal(file.url) && file.url.ends_with(".crc")) {
      reply.metadata_bytes += file.bytes;  // Hadoop's checksum of another file, with which it is deleted.
    } else {
      reply.strays[file.url] = file.bytes;
    }
  }
  return reply;
}

std::vector<std::string> ListTableFolders(Job& job, const std::string& location) {
  std::vector<std::string> folders;
  FindTableFolders(job, storage::NormalizeLocation(location), kTableFolderDepth, folders);
  std::ranges::sort(folders);
  return folders;
}

protocol::FolderRequest::Reply DescribeFolder(Job& job, const std::string& folder) {
  protocol::FolderRequest::Reply reply;
  for (const storage::ListedFile& file : ListTable(job, folder, /*with_partition_folders=*/true)) {
    reply.is_given_away |= file.url.ends_with(kGivenAwaySuffix);
    reply.files += 1;
    reply.bytes += file.bytes;
    if (const auto tag = iceberg::FileTag::Of(file.url)) {
      uint64_t& first = reply.first_transactions.try_emplace(tag->owner, tag->transaction).first->second;
      first = std::min(first, tag->transaction);
    }
  }
  return reply;
}

}  // namespace firn::engine
