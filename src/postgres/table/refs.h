#pragma once

// The branches, tags and snapshots of a committed version. An empty location has none.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace firn {

struct TableRef {
  // Such as: branch "audit".
  std::string Description() const;

  std::string name;
  bool is_branch = false;
  int64_t snapshot_id = 0;
  bool may_have_rows = false;
  std::string branch_id;  // Differs from that of an earlier branch of the name, unless other engines made both.
};

// All but main.
std::vector<TableRef> RefsOf(const std::string& location);
std::optional<TableRef> FindBranch(const std::string& location, const std::string& name);

// The sequence numbers of the oldest and the newest snapshot that is left.
std::optional<int64_t> FirstSequence(const std::string& location);
std::optional<int64_t> LastSequence(const std::string& location);
// The sequence number of the last snapshot that may have rows.
std::optional<int64_t> LastSequenceWithRows(const std::string& location);

}  // namespace firn
