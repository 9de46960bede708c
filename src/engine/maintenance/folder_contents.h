#pragma once

// What the store really holds, found by listing it.

#include <set>

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

// The files under data/ and metadata/. Only other engines make folders for partitions.
std::vector<storage::ListedFile> ListTable(Job& job, const std::string& folder, bool with_partition_folders);

// The temporary file of a metadata file's replacement. Deleting one that is in use only leaves that file whole.
bool IsUnfinishedThinning(const std::string& url);
// The file of protocol::MarkOwnerRequest.
std::string MarkOwner(Job& job, const protocol::MarkOwnerRequest& request);
bool IsOwnerMark(const std::string& url);

// All that the table still needs among the `files` of its folder, or outside it: what its metadata refers to, the marks
// of its owners, and the superseded metadata files that may hold the history of a thinned one (iceberg/thinning.h).
std::set<std::string> NeededFiles(Job& job, const iceberg::TableMetadata& table,
                                  const std::vector<storage::ListedFile>& files, bool is_lenient);

bool IsWrittenBy(const protocol::EndedWriters& writers, const std::string& url);

protocol::StorageRequest::Reply MeasureStorage(Job& job, const protocol::StorageRequest& request);
std::vector<std::string> ListTableFolders(Job& job, const std::string& location);
protocol::FolderRequest::Reply DescribeFolder(Job& job, const std::string& folder);

}  // namespace firn::engine
