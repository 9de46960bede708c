#pragma once

// Planning a scan or a commit needs a table's metadata.json, manifest list and manifests, which are slow to fetch and
// parse. What such a file says never changes, not even by thinning, so they are cached by path and need no
// invalidation.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/lru_cache.h"
#include "iceberg/file_io.h"
#include "iceberg/manifest.h"
#include "iceberg/pruning.h"
#include "iceberg/table_metadata.h"
#include "iceberg/thinning.h"

namespace firn::iceberg {

using SharedMetadata = std::shared_ptr<const TableMetadata>;
using SharedState = std::shared_ptr<const TableState>;
using SharedFile = std::shared_ptr<const DataFile>;

// Reads, writes and caches metadata files. May be shared between threads. Errors name the file.
class MetadataStore {
 public:
  MetadataStore(FileIo& io, size_t cache_bytes);

  // One of our own tables. `address` is a VersionAddress.
  SharedMetadata Table(const std::string& address);
  // The same, for a scan. The cache holds far more of these, so a query over many tables parses none of them again.
  SharedState State(const std::string& address);
  // For a file whose name may have been used before, as those of Hadoop's catalog are.
  void Forget(const std::string& path);
  // Another engine's table. That engine may replace a metadata.json under the same name, so the file is read every
  // time, and only its parsing is cached.
  SharedMetadata ExternalTable(const std::string& path, const Relocation& relocation);
  SharedMetadata ExternalTable(const std::string& path, const std::string& text, const Relocation& relocation);
  // The manifests of the current snapshot, oldest first.
  std::shared_ptr<const std::vector<ManifestFile>> Manifests(const TableState& table);
  std::vector<SharedFile> Files(const ManifestFile& manifest);
  // The range of one column over all files of a manifest. It is cached apart from the manifest, so that a scan can skip
  // a manifest that has been evicted. If it is not cached and `may_read` is false, the result allows any value.
  ValueRange ValueRangeOf(const ManifestFile& manifest, const Field& field, bool may_read);
  // Reads the small manifests that are not cached yet, in parallel.
  void Preload(std::span<const ManifestFile* const> manifests);

  // Makes `table` durable, together with the files that it refers to.
  SharedMetadata Save(TableMetadata table, std::vector<NewFile> dependencies);

  // What could take the place of that metadata file. It is read past the cache, since it may be thinned already.
  std::optional<ThinnedVersion> ReadAndThin(const std::string& path);

  size_t cached_bytes();

 private:
  std::string ReadText(const std::string& path);
  TableMetadata Parse(const std::string& path, const std::string& text);
  std::shared_ptr<const std::vector<DataFile>> Parsed(const ManifestFile& manifest);

  FileIo& io_;
  LruCache<TableMetadata> tables_;
  LruCache<TableState> states_;
  LruCache<std::vector<ManifestFile>> lists_;
  LruCache<std::vector<DataFile>> manifests_;
  LruCache<ValueRange> ranges_;
};

}  // namespace firn::iceberg
