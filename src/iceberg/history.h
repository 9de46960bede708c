#pragma once

// Snapshots by name, id or time, and changes to branches and tags. Nothing is read or written.

#include "iceberg/table_metadata.h"
#include "iceberg/values/version_address.h"

namespace firn::iceberg {

// `table`, with the snapshot that `address` selects as its current one. Throws Error if there is no such ref or
// snapshot.
TableMetadata Select(const TableMetadata& table, const VersionAddress& address);

// Points a branch at a snapshot of `document`.
void SetHead(nlohmann::json& document, const std::string& branch, int64_t snapshot_id, int64_t now);

// These return the next version's document, and throw Error for a name or a move that is not allowed.
// CreateRef points the new ref at the current snapshot, which `table` must have.
nlohmann::json CreateRef(const TableMetadata& table, const std::string& name, bool is_branch);
nlohmann::json DropRef(const TableMetadata& table, const std::string& name, bool is_branch);
nlohmann::json MoveBranch(const TableMetadata& table, const std::string& branch, int64_t snapshot_id);
nlohmann::json FastForward(const TableMetadata& table, const std::string& branch, const std::string& to);

// Whether the snapshot's data files have any rows. Delete files may hide them all.
bool MayHaveRows(const Snapshot& snapshot);

// A branch that main can be fast-forwarded to. Any commit to main, even a compaction, would make that impossible.
std::optional<std::string> FindUnpublishedBranch(const TableMetadata& table);

// ISO 8601, in UTC.
std::string TimeText(int64_t timestamp_ms);

}  // namespace firn::iceberg
