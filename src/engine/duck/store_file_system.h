#pragma once

// A DuckDB file system on top of our object stores. DuckDB thus reads data files with the same credentials and stores
// as the rest of the engine, and through DataFiles' checksums and disk cache.

#include <duckdb/common/file_system.hpp>
#include <memory>
#include <string>

#include "engine/data_files.h"
#include "engine/scan/scan_source.h"

namespace firn::engine {

duckdb::unique_ptr<duckdb::FileSystem> MakeStoreFileSystem(DataFiles& files);

// Lets DuckDB open the file at `index` of a scan, for as long as this lives.
class RegisteredFile {
 public:
  RegisteredFile(const ScanFile& file, size_t index, storage::DiskCache::OnMiss on_miss);
  const duckdb::OpenFileInfo& info() const { return info_; }

 private:
  duckdb::OpenFileInfo info_;
  std::shared_ptr<void> registration_;
};

// The URL of a file that RegisteredFile::info describes.
std::string UrlOf(const duckdb::OpenFileInfo& file);

}  // namespace firn::engine
