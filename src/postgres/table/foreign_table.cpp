#include "postgres/table/foreign_table.h"

#include <map>

#include "common/text.h"
#include "postgres/client/credentials.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/support.h"

namespace firn {
namespace {

std::map<std::string, protocol::DescribeRequest::Reply> versions;  // By the encoded source.

// How the current user reaches the table, if it is in a REST catalog.
std::optional<protocol::CatalogEntry> FindCatalogEntry(Oid relid) {
  const ForeignTable* table = Pg(GetForeignTable, relid);
  const ForeignServer* server = Pg(GetForeignServer, table->serverid);
  if (!IsCatalogServer(server)) return std::nullopt;
  return CatalogEntryOf(*server, OptionList::From(table->options));
}

protocol::ExternalSource SourceOf(Oid relid, OptionList options) {
  if (auto entry = FindCatalogEntry(relid)) return *std::move(entry);
  if (FormatOf(options) == FileFormat::kIceberg)
    return protocol::TablePath{options.Get("path"), options.Get("moved_from")};
  return protocol::ParquetFiles{{options.Get("path")}, FileOptions::Take(options).cuts_nanoseconds};
}

}  // namespace

bool IsCatalogServer(const ForeignServer* server) {
  return server != nullptr && std::strcmp(Pg(GetForeignDataWrapper, server->fdwid)->fdwname, kCatalogWrapper) == 0;
}

const ForeignServer& CatalogServerNamed(std::string_view name) {
  const ForeignServer* server = Pg(GetForeignServerByName, ToServerText(name), true);
  if (IsCatalogServer(server)) return *server;
  throw Error(sqlstate::kUndefinedObject, "REST catalog " + Quoted(name) + " does not exist", {},
              "Make one with CREATE SERVER name FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (rest_endpoint '...').");
}

protocol::CatalogEntry CatalogEntryOf(const ForeignServer& server, const OptionList& table) {
  const OptionList shared = OptionList::From(server.options);
  const OptionList user = UserMappingOf(server);  // A catalog may need none.
  const protocol::RequestSigning signing{shared.Get("signing_name"), shared.Get("signing_region"),
                                         user.Get("access_key_id"), user.Get("secret_access_key"),
                                         user.Get("session_token")};
  if (!signing.service.empty() && (signing.access_key_id.empty() || signing.secret_access_key.empty())) {
    throw Error(sqlstate::kUndefinedObject, "no keys to sign requests to " + Quoted(ToUtf8(server.servername)), {},
                "Make a user mapping with access_key_id and secret_access_key.");
  }
  return {
      {shared.Get("rest_endpoint"), table.Get("catalog_name", shared.Get("catalog_name")), shared.Get("oauth_endpoint"),
       user.Get("scope", shared.Get("scope")), user.Get("client_id"), user.Get("client_secret"), user.Get("token"),
       signing.service.empty() ? protocol::RequestSigning{} : signing},
      table.Get("catalog_namespace"),
      table.Get("catalog_table_name"),
      shared.IsOn("enable_vended_credentials", true),
      MayReadLocalFiles(server.owner)};
}

// A path that says nothing is a table's folder, unless it is a pattern.
std::optional<FileFormat> StatedFormat(OptionList options) {
  const std::string path = options.Get("path");
  if (const auto format = FileOptions::Take(options).format) return format;
  if (const auto format = FormatByName(path)) return format;
  return path.find_first_of("*?") == std::string::npos ? std::optional(FileFormat::kIceberg) : std::nullopt;
}

FileFormat FormatOf(const OptionList& options) {
  if (const auto format = StatedFormat(options)) return *format;
  throw Error(sqlstate::kInvalidParameterValue, "cannot tell the format of " + Quoted(options.Get("path")), {},
              "Give the option format as parquet, csv or json.");
}

std::vector<std::string> ListFiles(const std::string& pattern) {
  return AskEngine(protocol::ListFilesRequest{pattern}, {});
}

ExternalTable DescribeExternal(Oid relid) {
  const OptionList options = OptionList::OfForeignTable(relid);
  protocol::ExternalSource source = SourceOf(relid, options);
  const std::string key(protocol::Encode(source).view());
  if (!versions.contains(key)) {
    if (auto* files = std::get_if<protocol::ParquetFiles>(&source)) files->urls = ListFiles(files->urls[0]);
    versions.emplace(key, AskEngine(protocol::DescribeRequest{std::move(source)}, {}));
  }
  return {options.Get(kTableUuidOption), options.Get(kSeenFieldsOption), versions.at(key)};
}

void ForgetExternalVersions() { versions.clear(); }

std::optional<iceberg::FieldId> FieldIdOf(Oid relid, AttrNumber attnum) {
  const OptionList options = OptionList::From(Pg(GetForeignColumnOptions, relid, attnum));
  const std::string* id = options.Find(kFieldIdOption);
  return id != nullptr ? std::optional(ParseFieldId(*id)) : std::nullopt;
}

iceberg::FieldId ParseFieldId(const std::string& text) { return Pg(pg_strtoint32, ToServerText(text)); }

}  // namespace firn
