#pragma once

// Every snapshot keeps its files alive, so old snapshots must expire before space can be freed. Expiry only changes
// metadata. The files to delete are those that ReachableFiles finds before it and not after. README.md lists where we
// keep more than the specification does.

#include <set>

#include "iceberg/metadata_store.h"
#include "iceberg/values/expiry_rule.h"

namespace firn::iceberg {

// False with the property gc.enabled off, by which another engine says that the files are shared with another table.
bool MayDeleteFiles(const TableMetadata& table);

// The snapshots that may expire, by the specification's retention policy. Those between a branch and main are kept, so
// that main can still be fast-forwarded to the branch.
std::set<int64_t> ExpiredSnapshots(const TableMetadata& table, const ExpiryRule& rule);

// The next version: without `snapshots`, and without the "metadata-log" entries that are older than `rule` allows and
// than any of the UnnamedSnapshots that stay. None if that changes nothing.
std::optional<TableMetadata> Expire(const TableMetadata& table, const std::set<int64_t>& snapshots,
                                    const ExpiryRule& rule, const FileNamer& namer);

// The canonical URL of every file that a version refers to, itself included. A missing or damaged manifest or manifest
// list throws Error; with `is_lenient`, the files that it lists are left out instead.
std::set<std::string> ReachableFiles(MetadataStore& store, const TableMetadata& table, bool is_lenient);

}  // namespace firn::iceberg
