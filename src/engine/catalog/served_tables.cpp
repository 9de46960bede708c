#include "engine/catalog/served_tables.h"

#include <set>

#include "common/json.h"
#include "common/text.h"
#include "engine/table_versions.h"
#include "iceberg/evolution.h"
#include "iceberg/table_request.h"
#include "iceberg/updates.h"
#include "iceberg/values/version_address.h"

namespace firn::engine {
namespace {

using nlohmann::json;

// The log stays whole: a client asks again for the other snapshots when it needs them, but never for that.
std::string TextWithNamedSnapshots(const iceberg::TableMetadata& table) {
  std::set<int64_t> named;
  for (const auto& [name, ref] : table.Refs()) named.insert(ref.snapshot_id);
  const iceberg::HistoryEntries history = table.document.History();
  json part = table.document.WithoutHistory();
  for (const iceberg::HistoryEntry& entry : history.snapshots) {
    if (named.contains(entry.snapshot_id)) part["snapshots"].push_back(json::parse(entry.text));
  }
  for (const iceberg::HistoryEntry& entry : history.log)
    part["snapshot-log"].push_back({{"timestamp-ms", entry.timestamp_ms}, {"snapshot-id", entry.snapshot_id}});
  return part.dump();
}

// The client of a staged creation says which folder it was given, and could name that of another table.
void CheckHasNoVersion(Job& job, const std::string& folder) {
  for (const storage::ListedFile& file : job.engine.store.List(folder + "/metadata", 0)) {
    if (!file.url.ends_with(".metadata.json")) continue;
    throw Error(sqlstate::kInvalidParameterValue, "the folder " + Quoted(folder) + " holds a table already", {},
                "Stage the new table again, or register the one that is there.");
  }
}

}  // namespace

std::string MetadataText(Job& job, const protocol::MetadataTextRequest& request) {
  const auto table = job.engine.metadata.Table(request.metadata_location);
  return request.only_named_snapshots ? TextWithNamedSnapshots(*table) : table->document.Text().text;
}

protocol::StageTableRequest::Reply StageTable(const protocol::StageTableRequest& request) {
  const json updates = iceberg::UpdatesForNewTable(iceberg::ParseJson(request.request), request.uuid, request.folder);
  const iceberg::TableMetadata table =
      iceberg::NextVersion(nullptr, iceberg::ApplyUpdates(iceberg::DocumentOfNoTable(), updates), {request.folder, ""});
  iceberg::DesignOf(table);  // So that the client is refused before it writes rows.
  return {updates.dump(), table.document.Text().text};
}

protocol::TableVersion UpdateTable(Job& job, const protocol::UpdateTableRequest& request) {
  const auto base = request.metadata_location.empty() ? nullptr : job.engine.metadata.Table(request.metadata_location);
  iceberg::CheckRequirements(base.get(), iceberg::ParseJson(request.requirements));
  const json updates = iceberg::ParseJson(request.updates);
  if (base && updates.empty()) return VersionOf(*base);
  json document = iceberg::ApplyUpdates(base ? *base->document : iceberg::DocumentOfNoTable(), updates);
  const std::string folder = base ? base->folder : document.at("location").get<std::string>();
  if (!base) CheckHasNoVersion(job, folder);
  return Save(job, iceberg::NextVersion(base.get(), std::move(document), job.Namer(folder)), {});
}

}  // namespace firn::engine
