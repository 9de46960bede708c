#include "iceberg/metadata_store.h"

#include <algorithm>
#include <format>

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "common/url.h"
#include "iceberg/compression.h"
#include "iceberg/history.h"
#include "iceberg/metadata_text.h"
#include "iceberg/scan_planning.h"

namespace firn::iceberg {
namespace {

constexpr size_t kParsedJsonExpansion = 8;
constexpr size_t kBytesPerManifest = 600;
constexpr int64_t kLargestPreloadedBytes = 64 << 10;  // Larger ones would push each other out of the cache.

// Runs `parse`, and turns a parser's exception into an Error that names the file.
auto ParseFile(const std::string& path, const auto& parse) {
  try {
    return parse();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::length_error& error) {
    throw TooLarge(path, error.what());
  } catch (const std::exception& error) {
    throw DamagedFile(path, error.what());
  }
}

// Someone who can write in one table's folder could name another table's manifests there, and so read its rows. Our own
// tables' manifests and manifest lists must therefore be inside their folder.
void CheckOwnMetadata(const TableState& table, const std::string& path) {
  if (!table.relocation) table.CheckInFolder(path);
}

// A manifest list that is cut off at the end of a block is still valid Avro, so its counts are compared with the
// snapshot's totals. For our own tables only: other engines may record wrong totals.
void CheckNoneMissing(const std::string& path, const std::vector<ManifestFile>& manifests, const Totals& totals) {
  int64_t data_files = 0;
  int64_t delete_files = 0;
  for (const ManifestFile& manifest : manifests) {
    if (!manifest.has_counts) return;
    int64_t& count = manifest.holds_deletes ? delete_files : data_files;
    count += manifest.added.files + manifest.existing.files;
  }
  if (data_files < totals.data_files || delete_files < totals.delete_files)
    throw DamagedFile(path, "it leads to fewer files than its snapshot states");
}

std::string CacheKey(const std::string& path, const std::shared_ptr<const Relocation>& relocation) {
  return relocation ? path + relocation->CacheKey() : path;
}

// Parsed files inherit row ids from `first_row_id`, which an existing manifest gains when its table moves to format
// version 3. So it is part of the cache key.
std::string CacheKey(const ManifestFile& manifest) {
  return CacheKey(manifest.path, manifest.relocation) + "#" + std::to_string(manifest.first_row_id.value_or(-1));
}

size_t MemoryOf(const Schema& fields) {
  size_t bytes = 0;
  for (const Field& field : fields) {
    bytes += sizeof(Field) + field.name.size() + field.doc.size() + MemoryOf(field.type.fields);
    for (const Literal* value : {&field.initial_default, &field.write_default}) {
      if (const auto* text = std::get_if<std::string>(value)) bytes += text->size();
    }
  }
  return bytes;
}

// An estimate, which takes a name mapping to be as large as the schema.
size_t MemoryOf(const TableState& table) {
  size_t bytes =
      sizeof(TableState) + 3 * table.path.size() + MemoryOf(table.schema) * (table.name_mapping.empty() ? 1 : 2);
  for (const auto& [id, schema] : table.schemas) bytes += MemoryOf(schema);
  for (const PartitionSpec& spec : table.specs) bytes += sizeof(spec) + spec.fields.size() * sizeof(PartitionField);
  return bytes;
}

void Relocate(DataFile& file, const Relocation& relocation) {
  file.path = relocation.Resolve(file.path);
  file.size_may_be_wrong = true;
  if (const auto target = ReferencedDataFile(file)) file.referenced_data_file = relocation.Resolve(*target);
}

}  // namespace

MetadataStore::MetadataStore(FileIo& io, size_t cache_bytes)
    : io_(io),
      tables_(cache_bytes / 4),
      states_(cache_bytes / 8),
      lists_(cache_bytes * 3 / 32),
      manifests_(cache_bytes / 2),
      ranges_(cache_bytes / 32) {}

SharedMetadata MetadataStore::Table(const std::string& address) {
  const VersionAddress version(address);
  const std::string& path = version.path;
  if (!version.kind.empty()) return std::make_shared<const TableMetadata>(Select(*Table(path), version));
  if (SharedMetadata cached = tables_.Find(path)) return cached;
  const std::string text = ReadText(path);
  TableMetadata table = ParseFile(path, [&] {
    CheckMetadataText(text);
    return Parse(path, text);
  });
  if (path != table.folder + "/metadata/" + std::string(FileNameOf(path))) {
    throw Error(sqlstate::kInvalidParameterValue, "file " + Quoted(path) + " is not in its table's metadata folder",
                "It gives the table's location as " + Quoted(table.folder) + ".", "A table's location cannot change.");
  }
  return tables_.Put(path, std::move(table), text.size() * kParsedJsonExpansion);
}

SharedState MetadataStore::State(const std::string& address) {
  if (!VersionAddress(address).kind.empty()) return Table(address);
  if (SharedState cached = states_.Find(address)) return cached;
  const SharedMetadata table = Table(address);
  return states_.Put(address, *table, MemoryOf(*table));
}

void MetadataStore::Forget(const std::string& path) {
  tables_.Erase(path);
  states_.Erase(path);
}

std::string MetadataStore::ReadText(const std::string& path) {
  const auto read = [&] { return ParseFile(path, [&] { return GunzipIfCompressed(io_.Read(path)); }); };
  try {
    return read();
  } catch (const Error& error) {
    if (error.code != sqlstate::kDataCorrupted) throw;
  }
  // A bucket is asked for a file's size, and then for its bytes. A file that is thinned in between seems to end early.
  return read();
}

TableMetadata MetadataStore::Parse(const std::string& path, const std::string& text) {
  const std::string folder = path.substr(0, path.size() - FileNameOf(path).size());
  const auto read_sibling = [this, folder](const std::string& name) -> std::optional<nlohmann::json> {
    const std::string sibling = folder + name;
    try {
      const std::string content = ReadText(sibling);
      return ParseFile(sibling, [&] {
        CheckMetadataText(content);
        return ParseJson(content);
      });
    } catch (const Error& error) {
      if (error.code != sqlstate::kUndefinedFile) throw;
      return std::nullopt;
    }
  };
  return TableMetadata::Parse(path, OpenDocument(ParseJson(text), read_sibling));
}

std::optional<ThinnedVersion> MetadataStore::ReadAndThin(const std::string& path) {
  const std::string text = ReadText(path);
  return ParseFile(path, [&] {
    CheckMetadataText(text);
    nlohmann::json stored = ParseJson(text);
    return IsThinned(stored) ? std::nullopt : Thin(TableMetadata::Parse(path, std::move(stored)));
  });
}

SharedMetadata MetadataStore::ExternalTable(const std::string& path, const Relocation& relocation) {
  return ExternalTable(path, ReadText(path), relocation);
}

SharedMetadata MetadataStore::ExternalTable(const std::string& path, const std::string& text,
                                            const Relocation& relocation) {
  const std::string key = path + relocation.CacheKey() + std::to_string(std::hash<std::string>()(text));
  if (SharedMetadata cached = tables_.Find(key)) return cached;
  TableMetadata table = ParseFile(path, [&] { return Parse(path, text); });
  table.relocation = std::make_shared<const Relocation>(relocation);
  return tables_.Put(key, std::move(table), text.size() * kParsedJsonExpansion);
}

std::shared_ptr<const std::vector<ManifestFile>> MetadataStore::Manifests(const TableState& table) {
  if (!table.current) return std::make_shared<const std::vector<ManifestFile>>();
  const auto resolve = [&](const std::string& path) {
    return table.relocation ? table.relocation->Resolve(path) : path;
  };
  const bool has_list = !table.current->manifest_list.empty();
  const std::string path = has_list ? resolve(table.current->manifest_list) : table.path;
  const std::string key = CacheKey(path, table.relocation) + std::to_string(table.current->id);
  if (auto cached = lists_.Find(key)) return cached;

  std::vector<ManifestFile> manifests;
  CheckOwnMetadata(table, path);
  if (has_list) {
    manifests = ParseFile(path, [&] { return ReadManifestList(io_.Read(path)); });
  } else {
    for (const std::string& recorded : table.current->manifests) {
      CheckOwnMetadata(table, recorded);
      manifests.push_back(ParseFile(recorded, [&] { return DescribeManifest(io_.Read(resolve(recorded))); }));
      manifests.back().path = recorded;
    }
  }
  for (ManifestFile& manifest : manifests) {
    CheckOwnMetadata(table, manifest.path);
    manifest.path = resolve(manifest.path);
    manifest.relocation = table.relocation;
  }
  if (manifests.empty() && table.current->totals.data_files > 0) throw DamagedFile(path, "it lists no manifest");
  if (!table.relocation) CheckNoneMissing(path, manifests, table.current->totals);
  std::ranges::stable_sort(manifests, {}, &ManifestFile::min_sequence);
  const size_t memory = manifests.size() * kBytesPerManifest;
  return lists_.Put(key, std::move(manifests), memory);
}

std::shared_ptr<const std::vector<DataFile>> MetadataStore::Parsed(const ManifestFile& manifest) {
  const std::string key = CacheKey(manifest);
  auto parsed = manifests_.Find(key);
  if (!parsed) {
    std::vector<DataFile> files =
        ParseFile(manifest.path, [&] { return ReadManifest(manifest, io_.Read(manifest.path)); });
    size_t memory = 0;
    for (DataFile& file : files) {
      memory += MemoryOf(file);
      if (manifest.relocation) Relocate(file, *manifest.relocation);
    }
    parsed = manifests_.Put(key, std::move(files), memory);
  }
  return parsed;
}

ValueRange MetadataStore::ValueRangeOf(const ManifestFile& manifest, const Field& field, bool may_read) {
  const std::string key = std::format("{} {} {}", CacheKey(manifest), field.id, TypeName(field.type));
  if (const auto cached = ranges_.Find(key)) return *cached;
  if (!may_read) return {};
  return *ranges_.Put(key, ValueRangeOfFiles(*Parsed(manifest), field), 2 * sizeof(ValueRange));
}

void MetadataStore::Preload(std::span<const ManifestFile* const> manifests) {
  std::vector<const ManifestFile*> missing;
  for (const ManifestFile* manifest : manifests) {
    if (manifest->bytes <= kLargestPreloadedBytes && !manifests_.Find(CacheKey(*manifest))) missing.push_back(manifest);
  }
  io_.ReadMany(missing.size(), [&](size_t i) { Parsed(*missing[i]); });
}

std::vector<SharedFile> MetadataStore::Files(const ManifestFile& manifest) {
  const auto parsed = Parsed(manifest);
  std::vector<SharedFile> files;
  files.reserve(parsed->size());
  for (const DataFile& file : *parsed) files.emplace_back(parsed, &file);
  return files;
}

size_t MetadataStore::cached_bytes() {
  return tables_.used_bytes() + states_.used_bytes() + lists_.used_bytes() + manifests_.used_bytes() +
         ranges_.used_bytes();
}

SharedMetadata MetadataStore::Save(TableMetadata table, std::vector<NewFile> dependencies) {
  const std::string path = table.path;
  dependencies.push_back(
      {path, ParseFile(path, [&] { return ToMetadataText(table.document.Text()); }), /*is_read_back=*/false});
  io_.Write(dependencies);
  return tables_.Put(path, std::move(table), dependencies.back().bytes.size() * kParsedJsonExpansion);
}

}  // namespace firn::iceberg
