#include "engine/table_versions.h"

#include <algorithm>

#include "common/json.h"
#include "engine/table_folder.h"
#include "iceberg/commit.h"
#include "iceberg/evolution.h"
#include "iceberg/history.h"
#include "iceberg/name_mapping.h"

namespace firn::engine {
namespace {

nlohmann::json ApplyHistoryAction(const iceberg::TableMetadata& table, const protocol::HistoryRequest& request) {
  using enum protocol::HistoryRequest::Action;
  switch (request.action) {
    case kCreateTag:
    case kCreateBranch:
      return iceberg::CreateRef(table, request.name, /*is_branch=*/request.action == kCreateBranch);
    case kDropTag:
    case kDropBranch:
      return iceberg::DropRef(table, request.name, /*is_branch=*/request.action == kDropBranch);
    case kRollBack:
      return iceberg::MoveBranch(table, request.name, table.current.value().id);
    case kFastForward:
      return iceberg::FastForward(table, request.name, request.target);
  }
  throw InternalError("unknown history action");
}

protocol::TableVersion SaveSnapshot(Job& job, const iceberg::TableMetadata& table, iceberg::FileChanges changes,
                                    const iceberg::FileNamer& namer) {
  iceberg::PreparedSnapshot next = iceberg::PrepareSnapshot(job.engine.metadata, table, std::move(changes), namer);
  std::vector<std::string> unlogged = UnloggedFiles(table, next.table);
  protocol::TableVersion version = Save(job, std::move(next.table), std::move(next.files));
  version.unlogged_files = std::move(unlogged);
  return version;
}

}  // namespace

protocol::TableVersion VersionOf(const iceberg::TableMetadata& table) {
  const iceberg::Totals totals = table.current ? table.current->totals : iceberg::Totals{};
  return {table.path, table.folder, std::max<int64_t>(totals.records - totals.position_deletes, 0), totals.bytes};
}

std::vector<std::string> UnloggedFiles(const iceberg::TableMetadata& before, const iceberg::TableMetadata& after) {
  const std::vector<std::string> kept = after.LoggedFiles();
  const std::string owner = iceberg::FileTag::Of(after.path).value_or(iceberg::FileTag{}).owner;
  std::vector<std::string> files;
  for (std::string& path : before.LoggedFiles()) {
    if (std::ranges::count(kept, path) > 0) break;  // A log loses its oldest entries.
    const auto tag = iceberg::FileTag::Of(path);
    if (!tag || tag->owner != owner) files.push_back(std::move(path));
  }
  return files;
}

protocol::TableVersion Save(Job& job, iceberg::TableMetadata table, std::vector<iceberg::NewFile> dependencies) {
  job.RecordNewFile(table.path);
  for (const iceberg::NewFile& file : dependencies) job.RecordNewFile(file.path);
  const iceberg::SharedMetadata saved = job.engine.metadata.Save(std::move(table), std::move(dependencies));
  job.engine.thinner.NoteWritten(*saved);
  protocol::TableVersion version = VersionOf(*saved);
  version.new_files = job.NewFiles();
  return version;
}

protocol::TableVersion CreateTable(Job& job, const protocol::CreateTableRequest& request) {
  const std::string folder = NewTableFolder(request);
  return Save(job, iceberg::NewTable(request.uuid, folder, request.design, job.Namer(folder)), {});
}

protocol::TableVersion WriteBlankVersion(Job& job, protocol::BlankVersionRequest request) {
  request.design.partition_by.clear();
  request.design.sort_by.clear();
  const iceberg::FileNamer namer = job.Namer(request.folder).ForDrafts();
  return Save(job, iceberg::NewTable(request.uuid, request.folder, request.design, namer), {});
}

protocol::TableVersion AlterTable(Job& job, const protocol::AlterTableRequest& request) {
  iceberg::TableMetadata table = *job.engine.metadata.Table(request.metadata_location);
  if (request.has_adopted_files) table.name_mapping = iceberg::ExtendedMapping(table.name_mapping, table.schema);
  return Save(job, iceberg::EvolveTable(table, request.design, job.Namer(table.folder).ForDrafts()), {});
}

protocol::TableVersion CommitTo(Job& job, const iceberg::TableMetadata& table, iceberg::FileChanges changes) {
  return SaveSnapshot(job, table, std::move(changes), job.Namer(table.folder));
}

protocol::TableVersion CommitDraft(Job& job, const iceberg::TableMetadata& table, iceberg::FileChanges changes) {
  return SaveSnapshot(job, table, std::move(changes), job.Namer(table.folder).ForDrafts());
}

protocol::NumberVersionRequest::Reply NumberVersion(Job& job, const protocol::NumberVersionRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  if (!iceberg::NeedsNumberedSuccessor(*table)) return std::nullopt;
  return Save(job, iceberg::NextVersion(table.get(), *table->document, job.Namer(table->folder)), {});
}

protocol::TableVersion ChangeHistory(Job& job, const protocol::HistoryRequest& request) {
  using enum protocol::HistoryRequest::Action;
  auto table = job.engine.metadata.Table(request.address);
  const bool creates = request.action == kCreateTag || request.action == kCreateBranch;
  // A ref needs a snapshot to point at, if only an empty one.
  if (creates && !table->current) table = job.engine.metadata.Table(CommitDraft(job, *table, {}).metadata_location);
  nlohmann::json document = ApplyHistoryAction(*table, request);
  return Save(job, iceberg::NextVersion(table.get(), std::move(document), job.Namer(table->folder).ForDrafts()), {});
}

}  // namespace firn::engine
