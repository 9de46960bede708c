#include "postgres/rest/commits.h"

#include "common/text.h"
#include "common/url.h"
#include "postgres/catalog/namespace_properties.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/external/outside_commit.h"
#include "postgres/external/registration.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/rest/tables.h"
#include "postgres/settings/settings.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

using nlohmann::json;

constexpr int kMostCommitAttempts = 4;
constexpr int kFoldersBelowPrefix = 3;  // The database's, the schema's and the table's.

std::string PrefixOf(std::string folder) {
  for (int i = 0; i < kFoldersBelowPrefix; ++i) folder.resize(std::min(folder.rfind('/'), folder.size()));
  return folder;
}

// As with the option `location`, what a client asks for is only a prefix, under which the table gets a folder of its
// own.
struct TablePlace {
  TablePlace(const TableIdentifier& table, const std::string& uuid, const std::string& asked) {
    const auto folder_under = [&](const std::string& prefix) {
      const std::string database = ToUtf8(Pg(get_database_name, MyDatabaseId));
      return AskEngine(protocol::TableFolderRequest{{prefix, {database, table.name_space, table.name}, uuid}}, {});
    };
    if (const std::string prefix = DefaultLocationPrefix(); !prefix.empty()) {
      folder = folder_under(prefix);
      const auto covers = [&](const std::string& root) {
        return CanonicalFolder(asked) == root || IsInside(asked, root);
      };
      if (asked.empty() || covers(PrefixOf(folder)) || covers(CanonicalFolder(prefix))) return;
    }
    if (asked.empty()) {
      throw Error(sqlstate::kNotInPrerequisiteState, "no location is set for table " + table.Text(), {},
                  "Set firn.default_location_prefix, or give the table a location.");
    }
    CheckMayWrite(asked);
    folder = folder_under(CanonicalFolder(asked));
    location_option = PrefixOf(folder);
  }

  std::string folder;
  std::string location_option;  // Empty under the default prefix.
};

// A staged table runs no CREATE TABLE yet, and the client should not write its rows in vain.
Oid CheckMayCreate(const TableIdentifier& table) {
  const Oid schema = CheckNameIsFree(table);
  if (Pg(object_aclcheck, NamespaceRelationId, schema, GetUserId(), ACL_CREATE) != ACLCHECK_OK)
    Pg(aclcheck_error, ACLCHECK_NO_PRIV, OBJECT_SCHEMA, ToServerText(table.name_space));
  return schema;
}

// What the first update with that action gives for `member`. Empty if there is none.
std::string UpdatedTo(const json& updates, const char* action, const char* member) {
  for (const json& update : updates) {
    if (update.at("action") == action) return update.at(member);
  }
  return "";
}

bool IsUuid(const std::string& text) {
  std::string digits = text;
  std::erase(digits, '-');
  return digits.size() == 32 && digits.find_first_not_of("0123456789abcdef") == std::string::npos &&
         UuidText(FromHex(digits)) == text;
}

// Staging keeps no state: the updates bring the uuid and the folder back, and are trusted no more than a new request.
Oid CreateFromUpdates(const TableIdentifier& table, const json& requirements, json updates) {
  const Oid schema = CheckMayCreate(table);
  std::string uuid = UpdatedTo(updates, "assign-uuid", "uuid");
  if (uuid.empty()) uuid = RandomUuid();
  if (!IsUuid(uuid)) throw Error(sqlstate::kInvalidParameterValue, "invalid uuid " + Quoted(uuid));
  const std::string staged = CanonicalFolder(UpdatedTo(updates, "set-location", "location"));
  const TablePlace place(table, uuid, staged.ends_with(uuid) ? PrefixOf(staged) : staged);
  // The client's own updates then fail if they name another folder.
  updates.insert(updates.begin(), json{{"action", "assign-uuid"}, {"uuid", uuid}});
  updates.insert(updates.begin(), json{{"action", "set-location"}, {"location", place.folder}});

  const auto version = AskEngine(protocol::UpdateTableRequest{"", requirements.dump(), updates.dump()}, FileTag());
  DiscardOnAbort(version.new_files);
  ClaimTable(uuid, place.folder);
  const protocol::InspectTableRequest inspection{version.metadata_location, MayReadLocalFiles(GetUserId()),
                                                 MayReadUrls(GetUserId())};
  StatementContext statement;
  statement.existing = {schema, table.name, AskEngine(inspection, {}), OwnerId()};
  ExecuteSql("CREATE TABLE " + table.Sql() + " () USING iceberg" +
             (place.location_option.empty() ? "" : " WITH (location = " + SqlLiteral(place.location_option) + ")"));
  ForceSyncCommit();
  return FindAnyRelation(table);
}

// Requirements name only what a commit depends on, so it can be made again on top of another that came in between.
void CommitUpdates(Oid relid, const json& requirements, const json& updates) {
  struct Overtaken {};
  CheckMayCommit(relid);
  for (int attempt = 0; attempt < kMostCommitAttempts; ++attempt) {
    try {
      InSubtransaction([&] {
        const std::string before = NewestLocation(relid, /*is_previous=*/false).value_or("");
        if (before.empty()) throw Overtaken{};
        const auto after =
            AskEngine(protocol::UpdateTableRequest{before, requirements.dump(), updates.dump()}, FileTag());
        DiscardOnAbort(after.new_files);
        if (after.metadata_location != before && !CommitOutsideVersion(relid, before, after.metadata_location))
          throw Overtaken{};
      });
      return;
    } catch (const Overtaken&) {
      continue;
    }
  }
  throw Error(sqlstate::kSerializationFailure, "could not commit to table " + TableName(relid),
              "Other commits came first, or the rows that it removes are locked or have been changed in PostgreSQL.",
              "Load the table again, and repeat the change.");
}

Oid CommitChange(const TableIdentifier& table, const json& change) {
  const json& requirements = change.at("requirements");
  const json& updates = change.at("updates");
  if (!requirements.is_array() || !updates.is_array())
    throw Error(sqlstate::kInvalidParameterValue, "requirements and updates must be lists");
  const bool creates =
      std::ranges::any_of(requirements, [](const json& one) { return one.at("type") == "assert-create"; });
  if (creates && OidIsValid(FindAnyRelation(table)))
    throw Error(sqlstate::kSerializationFailure, "Requirement failed: table already exists");
  if (creates) return CreateFromUpdates(table, requirements, updates);
  const Oid relid = RequireTable(table);
  CommitUpdates(relid, requirements, updates);
  return relid;
}

RestResponse NewestVersionResponse(Oid relid) { return VersionResponse(NewestPointer(relid).metadata_location); }

}  // namespace

RestResponse CreateTable(const RestCall& call) {
  const TableIdentifier table{call.target.name_space, call.body.at("name")};
  const Oid schema = CheckMayCreate(table);
  const json location = call.body.value("location", json());
  const std::string uuid = RandomUuid();
  const TablePlace place(
      table, uuid, location.is_null() ? FindNamespaceProperties(schema)["location"] : location.get<std::string>());
  const auto staged = AskEngine(protocol::StageTableRequest{call.request.body, uuid, place.folder}, {});
  if (call.body.value("stage-create", json()) == true)
    return {200, R"({"config":{},"metadata":)" + staged.metadata + "}"};
  return NewestVersionResponse(CreateFromUpdates(table, json::array(), json::parse(staged.updates)));
}

RestResponse RegisterGivenTable(const RestCall& call) {
  const TableIdentifier table{call.target.name_space, call.body.at("name")};
  if (call.body.value("overwrite", json()) == true && OidIsValid(FindAnyRelation(table))) {
    throw Error(sqlstate::kFeatureNotSupported, "cannot overwrite table " + table.Text(),
                "It would lose its constraints and privileges.", "Drop it first.");
  }
  CheckMayCreate(table);
  ExecuteSql(std::format("CREATE TABLE {} () USING iceberg WITH ({} = {})", table.Sql(), kRegisterOption,
                         SqlLiteral(call.body.at("metadata-location"))));
  return NewestVersionResponse(FindAnyRelation(table));
}

RestResponse CommitToTable(const RestCall& call) { return NewestVersionResponse(CommitChange(call.target, call.body)); }

// In the order of their OIDs, in which PostgreSQL's own commits lock tables too.
RestResponse CommitToTables(const RestCall& call) {
  std::multimap<Oid, const json*> changes;
  for (const json& change : call.body.at("table-changes"))
    changes.emplace(FindAnyRelation(TableIdentifier::Of(change.at("identifier"))), &change);
  for (const auto& [relid, change] : changes) CommitChange(TableIdentifier::Of(change->at("identifier")), *change);
  return {};
}

}  // namespace firn
