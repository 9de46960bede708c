#pragma once

// The step of a commit that needs the commit lock: one Iceberg snapshot on top of the newest, and the pointer to it.

#include <optional>
#include <string>

#include "postgres/buffer/flush.h"
#include "postgres/table/layout.h"

namespace firn {

struct NewSnapshot {
  std::string branch;  // Empty for main.
  iceberg::FileChanges files;
  bool removes_rows = false;
  bool adopts_files = false;  // Also if they have been rewritten since: firn.purge warns of them.
  bool is_draft = false;

  // Makes it a flush too. Without that, a version could have a row's old copy beside its new one. The flush applies the
  // view's hidden rows together with the tombstones, since a file gets only one new delete file.
  struct WithBuffer {
    Snapshot snapshot;
    protocol::TableView removals;
    DueRows* due = nullptr;
  };
  std::optional<WithBuffer> flush;
};

// The caller holds the commit lock. Nothing is written if there is no change. Returns the table's metadata location.
std::string PublishSnapshot(Relation table, NewSnapshot next);

}  // namespace firn
