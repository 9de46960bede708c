#pragma once

// Manifests and manifest lists, to and from bytes. The readers throw std::exception for damaged input.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/table_metadata.h"
#include "iceberg/values/data_file.h"

namespace firn::iceberg {

// The values that one partition field has in a manifest.
struct PartitionSummary {
  bool contains_null = false;
  std::optional<bool> contains_nan;
  std::optional<std::string> lower;
  std::optional<std::string> upper;
};

// Manifests store these numbers, which the specification fixes.
enum class EntryStatus : uint8_t { kExisting = 0, kAdded = 1, kDeleted = 2 };

struct EntryCounts {
  int64_t files = 0;
  int64_t rows = 0;
};

// A manifest, as its manifest list describes it.
struct ManifestFile {
  std::string path;
  int64_t bytes = 0;
  int32_t spec_id = 0;
  bool holds_deletes = false;
  int64_t sequence = 0;
  int64_t min_sequence = 0;
  int64_t snapshot_id = 0;
  EntryCounts added;
  EntryCounts existing;
  EntryCounts deleted;
  std::vector<PartitionSummary> partitions;  // One for each field of the spec, or none at all.
  std::optional<int64_t> first_row_id;

  bool has_counts = true;                        // Version 1 may leave them out.
  std::shared_ptr<const Relocation> relocation;  // Set in another engine's table.

  bool HasLiveFiles() const { return !has_counts || added.files + existing.files > 0; }
};

struct ManifestEntry {
  EntryStatus status;
  const DataFile* file;
};

// The live files of a manifest, with what they inherit from `manifest` filled in.
std::vector<DataFile> ReadManifest(const ManifestFile& manifest, std::string_view bytes);

// An estimate of the memory that `file` takes, in bytes.
size_t MemoryOf(const DataFile& file);

// For a snapshot of format version 1 that names its manifests directly, with no manifest list to describe them.
ManifestFile DescribeManifest(std::string_view bytes);

struct EncodedManifest {
  ManifestFile description;  // Without a path.
  std::string bytes;
};

// `entries` is not empty, and holds either data files or delete files of `spec`.
EncodedManifest WriteManifest(const TableMetadata& table, const PartitionSpec& spec, const Snapshot& snapshot,
                              const std::vector<ManifestEntry>& entries);

std::vector<ManifestFile> ReadManifestList(std::string_view bytes);

// The list of `snapshot`, which follows the current snapshot of `table`.
std::string WriteManifestList(const TableMetadata& table, const Snapshot& snapshot,
                              const std::vector<ManifestFile>& manifests);

}  // namespace firn::iceberg
