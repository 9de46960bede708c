#include "postgres/rest/tables.h"

#include <unistd.h>

#include "common/text.h"
#include "common/url.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/flush.h"
#include "postgres/buffer/flush_request.h"
#include "postgres/catalog/owner.h"
#include "postgres/catalog/records.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

std::string EtagOf(const std::string& metadata_location, bool only_named_snapshots) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(metadata_location.data());
  return std::format("\"{:016x}\"", hash_bytes_extended(bytes, static_cast<int>(metadata_location.size()),
                                                        only_named_snapshots ? 1 : 0));
}

// The engine's cache would hide that a warehouse is not mounted. For a bucket, asking would double the time of a load.
void CheckIsThere(const std::string& metadata_location) {
  if (!IsLocal(metadata_location) || access(metadata_location.c_str() + std::strlen("file://"), F_OK) == 0) return;
  throw RestResponse::Failure(404, "NotFoundException", "Failed to open input stream for file: " + metadata_location);
}

// A rename or a drop must not reach another table that takes the name meanwhile.
Oid LockOwnTable(const TableIdentifier& table) {
  while (true) {
    const Oid relid = RequireTable(table);
    CheckOwner(relid);
    Pg(LockRelationOid, relid, AccessExclusiveLock);
    if (FindAnyRelation(table) == relid) return relid;
  }
}

// The flush cannot run under the lock, and writers may commit more rows until we have it.
Oid LockFlushedTable(const TableIdentifier& table) {
  while (true) {
    const Oid relid = LockOwnTable(table);
    if (IsTiered(relid) || !NeedsFlush(relid)) return relid;
    Pg(UnlockRelationOid, relid, AccessExclusiveLock);
    RequestFlush(relid);
    CheckForInterrupts();
  }
}

}  // namespace

RestResponse VersionResponse(const std::string& metadata_location, bool only_named_snapshots) {
  // The metadata may be large, and is not parsed here.
  return {
      200,
      std::format(R"({{"metadata-location":{},"config":{{}},"metadata":{}}})", nlohmann::json(metadata_location).dump(),
                  AskEngine(protocol::MetadataTextRequest{metadata_location, only_named_snapshots}, {})),
      EtagOf(metadata_location, only_named_snapshots)};
}

Oid CheckNameIsFree(const TableIdentifier& table) {
  const Oid schema = RequireNamespace(table.name_space);
  CheckNewName(table.name);
  if (!OidIsValid(FindAnyRelation(table))) return schema;
  throw RestResponse::Failure(409, "AlreadyExistsException", "Table already exists: " + table.Text());
}

RestResponse ListTables(const RestCall& call) {
  const Oid schema = RequireNamespace(call.target.name_space);
  std::vector<std::string> names;
  for (const Oid relid : AllIcebergTables()) {
    if (Pg(get_rel_namespace, relid) == schema && IsServed(relid)) names.push_back(NameOf(relid));
  }
  return PageResponse(call, names, "identifiers", [&](const std::string& name) {
    return nlohmann::json{{"namespace", nlohmann::json::array({call.target.name_space})}, {"name", name}};
  });
}

RestResponse LoadTable(const RestCall& call) {
  const Oid relid = RequireTable(call.target);
  CheckNoRowSecurity(relid);  // The metadata counts all rows.
  if (WantsBuffer(relid)) RequestFlush(relid);
  const std::optional<std::string> location = NewestLocation(relid, /*is_previous=*/false);
  if (!location)
    throw RestResponse::Failure(404, "NoSuchTableException", "Table does not exist: " + call.target.Text());
  CheckIsThere(*location);
  const bool only_named_snapshots = call.Parameter("snapshots") == "refs";
  const std::string etag = EtagOf(*location, only_named_snapshots);
  if (call.request.if_none_match.find(etag) != std::string::npos) return {.status = 304, .etag = etag};
  return VersionResponse(*location, only_named_snapshots);
}

RestResponse TableExists(const RestCall& call) {
  RequireTable(call.target);
  return {};
}

RestResponse RenameTable(const RestCall& call) {
  const auto destination = TableIdentifier::Of(call.body.at("destination"));
  const Oid relid = LockOwnTable(TableIdentifier::Of(call.body.at("source")));
  const auto alter = [&](const std::string& change) {
    ExecuteSql("ALTER TABLE " + QualifiedName(relid) + " " + change);
  };
  if (CheckNameIsFree(destination) != Pg(get_rel_namespace, relid)) {
    // Each schema may have a table with the name that this one has in the other.
    alter("RENAME TO " + SqlIdentifier(std::format("pg_firn moves {}", relid)));
    alter("SET SCHEMA " + SqlIdentifier(destination.name_space));
  }
  alter("RENAME TO " + SqlIdentifier(destination.name));
  return {};
}

RestResponse DropTable(const RestCall& call) {
  // Without a purge, the client may mean to register the table elsewhere, so its files must stay, and have all rows.
  const bool keeps_files = AsciiLower(call.Parameter("purgeRequested")) != "true";
  const Oid relid = keeps_files ? LockFlushedTable(call.target) : LockOwnTable(call.target);
  if (keeps_files) {
    CheckNotTiered(relid, "give away");
    DiscardOnAbort(
        {AskEngine(protocol::MarkOwnerRequest{FindDefinition(relid).value().folder, /*gives_away=*/true}, FileTag())});
    SetOwner(relid, kNoOwner);
  }
  ExecuteSql("DROP TABLE " + QualifiedName(relid));
  return {};
}

}  // namespace firn
