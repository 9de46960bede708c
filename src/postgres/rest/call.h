#pragma once

// What every handler of a REST request needs. A handler returns a RestResponse, or throws one or an Error.

#include <string>
#include <vector>

#include "common/json.h"
#include "postgres/pg/support.h"
#include "protocol/rest_messages.h"

namespace firn {

using protocol::RestResponse;

// A namespace's levels are joined by this, as they are in a URL. A schema has only one.
inline constexpr char kLevelSeparator = '\x1f';

struct TableIdentifier {
  // From the protocol's JSON.
  static TableIdentifier Of(const nlohmann::json& identifier);

  std::string Text() const;
  std::string Sql() const;

  std::string name_space;
  std::string name;

  auto operator<=>(const TableIdentifier&) const = default;
};

struct RestCall {
  std::string Parameter(const char* name) const;

  const protocol::RestRequest& request;
  TableIdentifier target;  // As far as the path names it.
  nlohmann::json body;
};

RestResponse JsonResponse(const nlohmann::json& body);

// The page of `names` that the request asks for, under `member`, each as `describe` gives it.
RestResponse PageResponse(const RestCall& call, std::vector<std::string> names, const char* member,
                          const std::function<nlohmann::json(const std::string&)>& describe);

std::string NamespaceOf(const nlohmann::json& levels);
std::string NamespaceText(std::string name_space);

// Throws Error unless PostgreSQL would keep the name as it is.
void CheckNewName(const std::string& name);

// The schemas that hold users' tables, if the role may use them. InvalidOid for any other.
Oid FindNamespace(const std::string& name_space);
Oid RequireNamespace(const std::string& name_space);

// Any relation of that name, or InvalidOid.
Oid FindAnyRelation(const TableIdentifier& table);
// The tables that the view iceberg_tables would show to the role.
bool IsServed(Oid relid);
Oid RequireTable(const TableIdentifier& table);

}  // namespace firn
