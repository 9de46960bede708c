#include "postgres/rest/call.h"

#include <algorithm>

#include "common/numbers.h"
#include "common/text.h"
#include "postgres/pg/privileges.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/options.h"

namespace firn {
namespace {

constexpr int64_t kDefaultPageSize = 1000;

// SQL would cut a long name short, and so reach another object.
const char* AsServerName(const std::string& name) {
  if (name.empty() || name.find_first_of({'\0', kLevelSeparator}) != std::string::npos) return nullptr;
  const char* converted = ToServerText(name);
  return std::strlen(converted) < NAMEDATALEN ? converted : nullptr;
}

}  // namespace

TableIdentifier TableIdentifier::Of(const nlohmann::json& identifier) {
  return {NamespaceOf(identifier.at("namespace")), identifier.at("name")};
}

std::string TableIdentifier::Text() const { return NamespaceText(name_space) + "." + name; }

std::string TableIdentifier::Sql() const { return SqlIdentifier(name_space) + "." + SqlIdentifier(name); }

std::string RestCall::Parameter(const char* name) const {
  const auto found = request.query.find(name);
  return found != request.query.end() ? found->second : "";
}

RestResponse JsonResponse(const nlohmann::json& body) { return {200, body.dump()}; }

// The token is the last name of the page, so a list that changes meanwhile skips and repeats nothing else.
RestResponse PageResponse(const RestCall& call, std::vector<std::string> names, const char* member,
                          const std::function<nlohmann::json(const std::string&)>& describe) {
  const std::string asked = call.Parameter("pageSize");
  int64_t size = asked.empty() ? kDefaultPageSize : ParseWholeNumber(asked).value_or(0);
  if (size < 1) throw Error(sqlstate::kInvalidParameterValue, "pageSize must be a positive number");
  if (!call.request.query.contains("pageToken")) size = INT64_MAX;  // The client knows nothing of pages.
  std::ranges::sort(names);
  auto next = std::ranges::upper_bound(names, call.Parameter("pageToken"), {}, Hex);
  nlohmann::json page = {{member, nlohmann::json::array()}, {"next-page-token", nullptr}};
  for (; next != names.end() && std::ssize(page[member]) < size; ++next) page[member].push_back(describe(*next));
  if (next != names.end()) page["next-page-token"] = Hex(*std::prev(next));
  return JsonResponse(page);
}

std::string NamespaceOf(const nlohmann::json& levels) {
  return Join(levels.get<std::vector<std::string>>(), {&kLevelSeparator, 1});
}

std::string NamespaceText(std::string name_space) {
  std::ranges::replace(name_space, kLevelSeparator, '.');
  return name_space;
}

void CheckNewName(const std::string& name) {
  if (AsServerName(name) != nullptr) return;
  throw Error(sqlstate::kInvalidParameterValue, "invalid name " + Quoted(NamespaceText(name)),
              "A name has 1 to 63 bytes. A namespace is a schema, and so has one level.");
}

Oid FindNamespace(const std::string& name_space) {
  const char* name = AsServerName(name_space);
  if (name == nullptr || name_space.starts_with("pg_") || name_space == "information_schema" || name_space == "firn" ||
      name_space == "lake_iceberg") {
    return InvalidOid;
  }
  const Oid schema = Pg(get_namespace_oid, name, /*missing_ok=*/true);
  const bool may_use =
      OidIsValid(schema) && Pg(object_aclcheck, NamespaceRelationId, schema, GetUserId(), ACL_USAGE) == ACLCHECK_OK;
  return may_use ? schema : InvalidOid;
}

Oid RequireNamespace(const std::string& name_space) {
  const Oid schema = FindNamespace(name_space);
  if (OidIsValid(schema)) return schema;
  throw RestResponse::Failure(404, "NoSuchNamespaceException",
                              "Namespace does not exist: " + NamespaceText(name_space));
}

Oid FindAnyRelation(const TableIdentifier& table) {
  const Oid schema = FindNamespace(table.name_space);
  const char* name = AsServerName(table.name);
  return OidIsValid(schema) && name != nullptr ? Pg(get_relname_relid, name, schema) : InvalidOid;
}

bool IsServed(Oid relid) { return IsIceberg(relid) && !IsRemote(relid) && HasPrivilege(relid, ACL_SELECT); }

Oid RequireTable(const TableIdentifier& table) {
  const Oid relid = FindAnyRelation(table);
  if (IsServed(relid)) return relid;
  throw RestResponse::Failure(404, "NoSuchTableException", "Table does not exist: " + table.Text());
}

}  // namespace firn
