#pragma once

// Each metadata.json lists every snapshot that has not expired, and a superseded one is kept for days. Together they
// would grow with the square of the commits. So a superseded file is replaced by a thinned one: the same table, with
// the same rows, branches and tags, but with only the snapshots that a ref names or that this version added.
//
// A recovered database or an old transaction may still point at such a file, and ask for its history. The file
// therefore notes which snapshots it omits, and an earlier file that has them or leads to them.

#include <functional>
#include <optional>
#include <string>

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

struct ThinnedVersion {
  std::string text;
  int64_t saved_bytes = 0;
};

// None if that would save little. `table` must not be thinned already.
std::optional<ThinnedVersion> Thin(const TableMetadata& table);

// The snapshots that no ref names, which a thinned file may omit. The metadata files since the oldest of them must not
// be deleted, or a version that is still in use could not be restored.
std::vector<Snapshot> UnnamedSnapshots(const TableMetadata& table);

bool IsThinned(const nlohmann::json& stored);

// Returns the content of a file in the same folder, given its name. None if it has been deleted.
using ReadSibling = std::function<std::optional<nlohmann::json>(const std::string& name)>;

// The Document for a file's content. If that is thinned, it restores its history on demand, as far back as the earlier
// files are left.
Document OpenDocument(nlohmann::json stored, ReadSibling read);

}  // namespace firn::iceberg
