#pragma once

// Turns a list of added and removed files into a table's next snapshot: manifests, a manifest list and new metadata.
// Nothing is written here. MetadataStore::Save makes the result durable, and it becomes current only when PostgreSQL
// commits a pointer to it.

#include <vector>

#include "iceberg/metadata_store.h"

namespace firn::iceberg {

// A table's next version, not yet written.
struct PreparedSnapshot {
  TableMetadata table;
  std::vector<NewFile> files;  // Its new manifests and manifest list.
};

// One snapshot with `changes`, on top of the current one of `base`. Delete files that no longer apply to any
// data file are left out of it. Throws Error (40001) if a file in `changes.expected` is no longer as expected.
PreparedSnapshot PrepareSnapshot(MetadataStore& store, const TableMetadata& base, FileChanges changes,
                                 const FileNamer& namer);

// Throws Error (42710) if one of `paths` is a data file of the current snapshot, or comes twice.
void CheckNotInTable(MetadataStore& store, const TableMetadata& table, const std::vector<std::string>& paths);

// Whether at least `least` small manifests could be merged into one.
bool HasManifestsToMerge(MetadataStore& store, const TableMetadata& table, int least);

}  // namespace firn::iceberg
