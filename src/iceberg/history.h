#pragma once

// Snapshots by name, id or time, and changes to branches and tags. Nothing is read or written.

#include "iceberg/table_metadata.h"
#include "iceberg/values/version_address.h"

namespace firn::iceberg {

// The table as the address sees it. Throws Error, naming the oldest snapshot, for a state that is gone.
TableMetadata Select(const TableMetadata& table, const VersionAddress& address);

// Points a branch at a snapshot of `document`.
void SetHead(nlohmann::json& document, const std::string& branch, int64_t snapshot_id, int64_t now);

// These give the next version's document, and throw Error for a name or a move that is not allowed.
// The table has a current snapshot, which a new ref starts at.
nlohmann::json CreateRef(const TableMetadata& table, const std::string& name, bool is_branch);
nlohmann::json DropRef(const TableMetadata& table, const std::string& name, bool is_branch);
nlohmann::json MoveBranch(const TableMetadata& table, const std::string& branch, int64_t snapshot_id);
nlohmann::json FastForward(const TableMetadata& table, const std::string& branch, const std::string& to);

// Deletes are not counted.
bool MayHaveRows(const Snapshot& snapshot);

// A branch that could be published now, and could not if main moved.
std::optional<std::string> FindUnpublishedBranch(const TableMetadata& table);

// ISO 8601, in UTC.
std::string TimeText(int64_t timestamp_ms);

}  // namespace firn::iceberg
