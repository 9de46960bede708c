#include "iceberg/metadata_store.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.h"

namespace firn::iceberg {
namespace {

constexpr size_t kParsedJsonExpansion = 8;
constexpr size_t kBytesPerManifest = 600;

auto ParseFile(const std::string& path, const auto& parse) {
  try {
    return parse();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw DamagedFile(path, error.what());
  }
}

size_t MemoryOf(const std::vector<DataFile>& files) {
  size_t bytes = 0;
  for (const DataFile& file : files) bytes += sizeof file + file.path.size() + file.metrics.size() * 220;
  return bytes;
}

}  // namespace

MetadataStore::MetadataStore(FileIo& io, size_t cache_bytes)
    : io_(io), tables_(cache_bytes / 4), lists_(cache_bytes / 8), manifests_(cache_bytes * 5 / 8) {}

TablePointer MetadataStore::Table(const std::string& path) {
  if (TablePointer cached = tables_.Find(path)) return cached;
  const std::string text = io_.Read(path);
  return tables_.Put(path, ParseFile(path, [&] { return TableMetadata::Parse(path, nlohmann::json::parse(text)); }),
                     text.size() * kParsedJsonExpansion);
}

std::shared_ptr<const std::vector<ManifestFile>> MetadataStore::Manifests(const TableMetadata& table) {
  if (!table.current) return std::make_shared<const std::vector<ManifestFile>>();
  const std::string& path = table.current->manifest_list;
  if (auto cached = lists_.Find(path)) return cached;
  const std::string bytes = io_.Read(path);
  std::vector<ManifestFile> manifests = ParseFile(path, [&] { return ReadManifestList(bytes); });
  if (manifests.empty() && table.current->totals.data_files > 0) throw DamagedFile(path, "it lists no manifest");
  std::ranges::stable_sort(manifests, {}, &ManifestFile::min_sequence);
  const size_t memory = manifests.size() * kBytesPerManifest;
  return lists_.Put(path, std::move(manifests), memory);
}

std::vector<FilePointer> MetadataStore::Files(const ManifestFile& manifest) {
  // A manifest gets its first row id late when its table moves to version 3.
  const std::string key = manifest.path + "#" + std::to_string(manifest.first_row_id.value_or(-1));
  auto parsed = manifests_.Find(key);
  if (!parsed) {
    const std::string bytes = io_.Read(manifest.path);
    std::vector<DataFile> files = ParseFile(manifest.path, [&] { return ReadManifest(manifest, bytes); });
    const size_t memory = MemoryOf(files);
    parsed = manifests_.Put(key, std::move(files), memory);
  }
  std::vector<FilePointer> files;
  files.reserve(parsed->size());
  for (const DataFile& file : *parsed) files.emplace_back(parsed, &file);
  return files;
}

TablePointer MetadataStore::Save(TableMetadata table, std::vector<NewFile> dependencies) {
  const std::string path = table.path;
  dependencies.push_back({path, table.document->dump()});
  io_.Write(dependencies);
  return tables_.Put(path, std::move(table), dependencies.back().bytes.size() * kParsedJsonExpansion);
}

}  // namespace firn::iceberg
