#include "engine/table_versions.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/text.h"
#include "iceberg/commit.h"
#include "iceberg/evolution.h"
#include "iceberg/history.h"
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

// Cleaning up the outer table would take the inner one's files for orphans.
void CheckNotInsideTable(const std::string& prefix) {
  for (std::string folder = prefix; !folder.ends_with('/'); folder.resize(folder.rfind('/'))) {
    if (!storage::IsOurTableFolder(folder) && !HoldsLocalTable(folder)) continue;
    throw Error(sqlstate::kInvalidParameterValue, "location " + Quoted(prefix) + " lies inside another table's folder",
                Quoted(folder) + " is the folder of an Iceberg table.",
                "Choose a location outside it. Tables may share a location: each gets its own folder there.");
  }
}

}  // namespace

protocol::TableVersion VersionOf(const iceberg::TableMetadata& table) {
  const iceberg::Totals totals = table.current ? table.current->totals : iceberg::Totals{};
  return {table.path, table.folder, std::max<int64_t>(totals.records - totals.position_deletes, 0), totals.bytes};
}

protocol::TableVersion Save(Job& job, iceberg::TableMetadata table, std::vector<iceberg::NewFile> dependencies) {
  job.RecordNewFile(table.path);
  for (const iceberg::NewFile& file : dependencies) job.RecordNewFile(file.path);
  protocol::TableVersion version = VersionOf(*job.engine.metadata.Save(std::move(table), std::move(dependencies)));
  version.new_files = job.NewFiles();
  return version;
}

std::string NewTableFolder(const protocol::CreateTableRequest& request) {
  std::string folder = storage::NormalizeLocation(request.prefix);
  CheckNotInsideTable(folder);
  for (const std::string& name : request.names) folder += "/" + FolderName(name);
  return folder + "-" + request.uuid;
}

protocol::TableVersion CreateTable(Job& job, const protocol::CreateTableRequest& request) {
  const std::string folder = NewTableFolder(request);
  return Save(job, iceberg::NewTable(request.uuid, folder, request.design, job.Namer(folder)), {});
}

protocol::TableVersion AlterTable(Job& job, const protocol::AlterTableRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  return Save(job, iceberg::EvolveTable(*table, request.design, job.Namer(table->folder)), {});
}

protocol::TableVersion CommitTo(Job& job, const iceberg::TableMetadata& table, iceberg::FileChanges changes) {
  iceberg::PreparedSnapshot next =
      iceberg::PrepareSnapshot(job.engine.metadata, table, std::move(changes), job.Namer(table.folder));
  return Save(job, std::move(next.table), std::move(next.files));
}

protocol::TableVersion ChangeHistory(Job& job, const protocol::HistoryRequest& request) {
  using enum protocol::HistoryRequest::Action;
  auto table = job.engine.metadata.Table(request.address);
  const bool creates = request.action == kCreateTag || request.action == kCreateBranch;
  const bool is_branch = request.action == kCreateBranch || request.action == kDropBranch;
  // A ref needs a snapshot to point at, if only an empty one.
  if (creates && !table->current) table = job.engine.metadata.Table(CommitTo(job, *table, {}).metadata_location);
  nlohmann::json document =
      creates                          ? iceberg::CreateRef(*table, request.name, is_branch)
      : request.action == kRollBack    ? iceberg::MoveBranch(*table, request.name, table->current.value().id)
      : request.action == kFastForward ? iceberg::FastForward(*table, request.name, request.target)
                                       : iceberg::DropRef(*table, request.name, is_branch);
  return Save(job, iceberg::NextVersion(table.get(), std::move(document), job.Namer(table->folder)), {});
}

}  // namespace firn::engine
