#include "engine/table_folder.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "common/error.h"
#include "common/text.h"
#include "storage/location.h"

namespace firn::engine {
namespace {

// Only a hint for people who browse the warehouse: the uuid makes the folder unique.
std::string FolderName(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '_');
  return name;
}

bool HoldsLocalTable(const std::string& folder) {
  if (!folder.starts_with(storage::kLocalScheme)) return false;
  std::error_code absent;
  const std::filesystem::directory_iterator files(folder.substr(storage::kLocalScheme.size()) + "/metadata", absent);
  return std::any_of(begin(files), end(files),
                     [](const auto& entry) { return entry.path().native().ends_with(".metadata.json"); });
}

// If one table lay inside another's folder, orphan file removal for the outer table would delete the inner one's files.
void CheckNotInsideTable(const std::string& prefix) {
  for (std::string folder = prefix; !folder.ends_with('/'); folder.resize(folder.rfind('/'))) {
    if (!storage::IsOurTableFolder(folder) && !HoldsLocalTable(folder)) continue;
    throw Error(sqlstate::kInvalidParameterValue, "location " + Quoted(prefix) + " lies inside another table's folder",
                Quoted(folder) + " is the folder of an Iceberg table.",
                "Choose a location outside it. Tables may share a location: each gets its own folder there.");
  }
}

}  // namespace

std::string NewTableFolder(const protocol::CreateTableRequest& request) {
  std::string folder = storage::NormalizeLocation(request.prefix);
  CheckNotInsideTable(folder);
  for (const std::string& name : request.names) folder += "/" + FolderName(name);
  return folder + "-" + request.uuid;
}

}  // namespace firn::engine
