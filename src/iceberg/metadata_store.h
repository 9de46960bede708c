#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/lru_cache.h"
#include "iceberg/file_io.h"
#include "iceberg/manifest.h"
#include "iceberg/pruning.h"
#include "iceberg/table_metadata.h"

namespace firn::iceberg {

using SharedMetadata = std::shared_ptr<const TableMetadata>;
using SharedFile = std::shared_ptr<const DataFile>;

// Reads and writes metadata files, and caches them parsed by path, since they never change.
// May be shared between threads. Errors name the file.
class MetadataStore {
 public:
  MetadataStore(FileIo& io, size_t cache_bytes);

  // Takes a VersionAddress.
  SharedMetadata Table(const std::string& address);
  // Another engine may replace a file under the same name, so this reads it every time.
  SharedMetadata ExternalTable(const std::string& path, const Relocation& relocation);
  SharedMetadata ExternalTable(const std::string& path, const std::string& text, const Relocation& relocation);
  // The manifests of the current snapshot, oldest first.
  std::shared_ptr<const std::vector<ManifestFile>> Manifests(const TableMetadata& table);
  std::vector<SharedFile> Files(const ManifestFile& manifest);
  // What the files of a manifest may hold in one column. It outlasts the parsed manifest in the cache.
  // Without `may_read`, it knows nothing unless it is cached.
  Span SpanOf(const ManifestFile& manifest, const Field& field, bool may_read);
  // Brings those that are not in the cache there, side by side.
  void Preload(std::span<const ManifestFile* const> manifests);

  // Makes `table` durable, together with the files that it refers to.
  SharedMetadata Save(TableMetadata table, std::vector<NewFile> dependencies);

  size_t cached_bytes();

 private:
  std::string ReadText(const std::string& path);
  std::shared_ptr<const std::vector<DataFile>> Parsed(const ManifestFile& manifest);

  FileIo& io_;
  LruCache<TableMetadata> tables_;
  LruCache<std::vector<ManifestFile>> lists_;
  LruCache<std::vector<DataFile>> manifests_;
  LruCache<Span> spans_;
};

}  // namespace firn::iceberg
