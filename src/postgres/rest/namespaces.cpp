#include "postgres/rest/namespaces.h"

#include <set>

#include "common/text.h"
#include "common/url.h"
#include "postgres/catalog/namespace_properties.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

constexpr char kSchemaComment[] = "comment";

NamespaceProperties PropertiesOf(Oid schema) {
  NamespaceProperties properties = FindNamespaceProperties(schema);
  if (const char* comment = Pg(GetComment, schema, NamespaceRelationId, 0))
    properties[kSchemaComment] = ToUtf8(comment);
  return properties;
}

// The property "comment" is the schema's own comment.
void ChangeProperties(const std::string& name, const std::function<void(NamespaceProperties&)>& change) {
  const Oid schema = RequireNamespace(name);
  if (!Pg(object_ownercheck, NamespaceRelationId, schema, GetUserId()))
    Pg(aclcheck_error, ACLCHECK_NOT_OWNER, OBJECT_SCHEMA, ToServerText(name));
  Pg(LockDatabaseObject, NamespaceRelationId, schema, uint16{0}, ShareUpdateExclusiveLock);
  Pg(InvalidateCatalogSnapshot);
  NamespaceProperties properties = PropertiesOf(schema);
  change(properties);
  const auto comment = properties.extract(kSchemaComment);
  ExecuteSql("COMMENT ON SCHEMA " + SqlIdentifier(name) + " IS " + (comment ? SqlLiteral(comment.mapped()) : "NULL"));
  ReplaceNamespaceProperties(schema, properties);
}

template <class T>
T MemberOrEmpty(const nlohmann::json& body, const char* name) {
  return body.value(name, nlohmann::json()).is_null() ? T() : body[name].get<T>();
}

RestResponse DescribeNamespace(const std::string& name) {
  NamespaceProperties properties = PropertiesOf(RequireNamespace(name));
  // Trino makes no table in a namespace that has none.
  if (const std::string prefix = DefaultLocationPrefix(); !prefix.empty())
    properties.emplace("location", CanonicalFolder(prefix));
  return JsonResponse({{"namespace", nlohmann::json::array({name})}, {"properties", properties}});
}

}  // namespace

RestResponse ListNamespaces(const RestCall& call) {
  std::vector<std::string> names;
  if (const std::string parent = call.Parameter("parent"); !parent.empty()) {
    RequireNamespace(parent);
  } else {
    for (const auto& row : QueryRows("SELECT nspname FROM pg_catalog.pg_namespace")) {
      if (OidIsValid(FindNamespace(row[0]))) names.push_back(row[0]);
    }
  }
  return PageResponse(call, names, "namespaces", [](const std::string& name) { return nlohmann::json::array({name}); });
}

RestResponse CreateNamespace(const RestCall& call) {
  const std::string name = NamespaceOf(call.body.at("namespace"));
  CheckNewName(name);
  if (OidIsValid(Pg(get_namespace_oid, ToServerText(name), /*missing_ok=*/true)))
    throw RestResponse::Failure(409, "AlreadyExistsException", "Namespace already exists: " + name);
  ExecuteSql("CREATE SCHEMA " + SqlIdentifier(name));
  const auto given = MemberOrEmpty<NamespaceProperties>(call.body, "properties");
  if (!given.empty()) ChangeProperties(name, [&](NamespaceProperties& properties) { properties = given; });
  return DescribeNamespace(name);
}

RestResponse LoadNamespace(const RestCall& call) { return DescribeNamespace(call.target.name_space); }

RestResponse NamespaceExists(const RestCall& call) {
  RequireNamespace(call.target.name_space);
  return {};
}

RestResponse DropNamespace(const RestCall& call) {
  const std::string& name = call.target.name_space;
  RequireNamespace(name);
  try {
    ExecuteSql("DROP SCHEMA " + SqlIdentifier(name));
  } catch (const PostgresError&) {
    const Error error = CaughtError();
    if (error.code != sqlstate::kDependentObjectsStillExist) throw;
    throw RestResponse::Failure(409, "NamespaceNotEmptyException",
                                "Namespace " + name + " is not empty: " + error.detail);
  }
  return {};
}

RestResponse UpdateNamespaceProperties(const RestCall& call) {
  const auto updates = MemberOrEmpty<NamespaceProperties>(call.body, "updates");
  const auto removals = MemberOrEmpty<std::set<std::string>>(call.body, "removals");
  std::map<std::string, std::vector<std::string>> outcome = {{"updated", {}}, {"removed", {}}, {"missing", {}}};
  ChangeProperties(call.target.name_space, [&](NamespaceProperties& properties) {
    for (const std::string& name : removals)
      outcome[properties.erase(name) > 0 ? "removed" : "missing"].push_back(name);
    for (const auto& [name, value] : updates) {
      if (removals.contains(name)) {
        throw RestResponse::Failure(422, "UnprocessableEntityException",
                                    "property " + Quoted(name) + " is both updated and removed");
      }
      properties[name] = value;
      outcome["updated"].push_back(name);
    }
  });
  return JsonResponse(outcome);
}

}  // namespace firn
