#include "engine/catalog/remote_tables.h"

#include "common/text.h"
#include "common/url.h"
#include "engine/catalog/rest_catalog.h"
#include "engine/table_versions.h"
#include "iceberg/evolution.h"
#include "iceberg/metadata_lists.h"
#include "storage/location.h"

namespace firn::engine {
namespace {

protocol::RemoteVersion ToRemoteVersion(const protocol::CatalogEntry& entry, const RestCatalog::LoadedTable& table) {
  const bool is_staged = table.metadata_location.empty();
  protocol::RemoteVersion version{is_staged ? "" : storage::RecordedLocation(table.metadata_location),
                                  is_staged ? table.metadata : "", storage::RecordedLocation(table.folder)};
  if (IsLocal(version.folder) && !entry.may_be_local) {
    throw Error(sqlstate::kInsufficientPrivilege,
                "the catalog's table is in the local folder " + Quoted(version.folder), {},
                "For that, the owner of the foreign server needs the role pg_read_server_files.");
  }
  if (!is_staged && !version.metadata_location.starts_with(version.folder + "/metadata/")) {
    throw Error(sqlstate::kFeatureNotSupported, DescriptionOf(entry) + " keeps its metadata outside its folder", {},
                "Add read_only = true to read it.");
  }
  const auto& leased = table.credentials.by_prefix;
  if (const auto found = leased.find(table.credentials.PrefixFor(version.folder + "/")); found != leased.end())
    version.credentials = found->second;
  return version;
}

}  // namespace

protocol::RemoteVersion LoadRemote(const protocol::CatalogEntry& entry) {
  return ToRemoteVersion(entry, *RestCatalog::For(entry.catalog).Load(entry));
}

protocol::RemoteVersion CreateRemote(const protocol::CreateRemoteRequest& request) {
  const nlohmann::json wanted = *iceberg::NewTable("", "", request.design, {"", ""}).document;
  nlohmann::json body = {{"schema", iceberg::kSchemas.Chosen(wanted)},
                         {"partition-spec", iceberg::kSpecs.Chosen(wanted)},
                         {"write-order", iceberg::kSortOrders.Chosen(wanted)},
                         {"properties", wanted.at("properties")}};
  body["properties"]["format-version"] = std::to_string(request.design.format_version);
  if (!request.location.empty()) body["location"] = storage::NormalizeLocation(request.location);
  return ToRemoteVersion(request.entry, RestCatalog::For(request.entry.catalog).Create(request.entry, std::move(body)));
}

protocol::DescribedTable DescribeRemote(Job& job, const protocol::RemoteVersion& version) try {
  std::string location = version.metadata_location;
  if (location.empty()) {
    const iceberg::FileNamer namer = job.Namer(version.folder).ForDrafts();
    location = Save(job, iceberg::NextVersion(nullptr, iceberg::ParseJson(version.staged_metadata), namer), {})
                   .metadata_location;
  }
  const auto table = job.engine.metadata.Table(location);
  if (table->format_version < 2) {
    throw Error(sqlstate::kFeatureNotSupported, "cannot write to a table of Iceberg's format version 1", {},
                "Upgrade it to version 2 in its own engine, or add read_only = true to read it.");
  }
  return {table->uuid, VersionOf(*table), iceberg::DesignOf(*table)};
} catch (const nlohmann::json::exception& error) {
  throw DamagedFile(version.folder, error.what());
}

}  // namespace firn::engine
