#include "engine/external_table.h"

#include "common/error.h"
#include "common/text.h"
#include "storage/location.h"

namespace firn::engine {
namespace {

constexpr char kMetadataSuffix[] = ".metadata.json";

bool Exists(Engine& engine, const std::string& url) {
  try {
    engine.store.Open(url, std::nullopt);
    return true;
  } catch (const Error& error) {
    if (error.code != sqlstate::kUndefinedFile) throw;
    return false;
  }
}

// Hadoop's hint is a version number; pyiceberg's may be a file's name or its stem.
std::string FollowVersionHint(Engine& engine, const std::string& folder) {
  const std::string hint_file = folder + "/metadata/version-hint.text";
  if (!Exists(engine, hint_file)) {
    throw Error(sqlstate::kUndefinedFile, "no Iceberg table was found at " + Quoted(folder),
                "There is no file " + Quoted(hint_file) + ".", "Give the path of the table's current metadata.json.");
  }
  std::string hint = engine.io.Read(hint_file);
  hint.erase(hint.find_last_not_of(" \t\r\n") + 1);
  if (hint.find_first_not_of("0123456789") == std::string::npos) hint.insert(0, "v");
  if (hint.find('/') == std::string::npos) {
    const std::string stem = folder + "/metadata/" + hint;
    for (const char* suffix : {kMetadataSuffix, ".gz.metadata.json", ".metadata.json.gz", ""}) {
      if (Exists(engine, stem + suffix)) return stem + suffix;
    }
  }
  throw DamagedFile(hint_file, "it names no metadata file");
}

}  // namespace

iceberg::TablePointer OpenExternalTable(Engine& engine, const std::string& path, const std::string& moved_from) {
  std::string url = storage::NormalizeLocation(path);
  if (!url.ends_with(".json") && !url.ends_with(".json.gz")) url = FollowVersionHint(engine, url);
  return engine.metadata.ExternalTable(url, {url.substr(0, url.rfind('/', url.rfind('/') - 1)), moved_from});
}

iceberg::TablePointer OpenTable(Engine& engine, const protocol::TableView& view) {
  if (view.external_moved_from) return OpenExternalTable(engine, view.metadata_location, *view.external_moved_from);
  return engine.metadata.Table(view.metadata_location);
}

}  // namespace firn::engine
