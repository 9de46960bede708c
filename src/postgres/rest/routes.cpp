#include "postgres/rest/routes.h"

#include <array>

#include "common/text.h"
#include "postgres/rest/commits.h"
#include "postgres/rest/namespaces.h"
#include "postgres/rest/tables.h"

namespace firn {
namespace {

struct Endpoint {
  std::string_view method;
  std::string_view path;  // After /v1/.
  RestResponse (*handler)(const RestCall&);
  bool commits = false;  // Its clients take 409 to mean that they may try again.

  bool Writes() const { return method == "POST" || method == "DELETE"; }
};

constexpr std::array<Endpoint, 15> kEndpoints = {{
    {"GET", "namespaces", ListNamespaces},
    {"POST", "namespaces", CreateNamespace},
    {"GET", "namespaces/{namespace}", LoadNamespace},
    {"HEAD", "namespaces/{namespace}", NamespaceExists},
    {"DELETE", "namespaces/{namespace}", DropNamespace},
    {"POST", "namespaces/{namespace}/properties", UpdateNamespaceProperties},
    {"GET", "namespaces/{namespace}/tables", ListTables},
    {"POST", "namespaces/{namespace}/tables", CreateTable},
    {"POST", "namespaces/{namespace}/register", RegisterGivenTable},
    {"GET", "namespaces/{namespace}/tables/{table}", LoadTable},
    {"HEAD", "namespaces/{namespace}/tables/{table}", TableExists},
    {"POST", "namespaces/{namespace}/tables/{table}", CommitToTable, true},
    {"DELETE", "namespaces/{namespace}/tables/{table}", DropTable},
    {"POST", "tables/rename", RenameTable},
    {"POST", "transactions/commit", CommitToTables, true},
}};

// Fills in what the path names.
const Endpoint* FindEndpoint(const protocol::RestRequest& request, TableIdentifier& target) {
  for (const Endpoint& endpoint : kEndpoints) {
    const std::vector<std::string> pattern = Split("v1/" + std::string(endpoint.path), '/');
    const auto matches = [&](const std::string& wanted, const std::string& given) {
      if (wanted == "{namespace}") target.name_space = given;
      if (wanted == "{table}") target.name = given;
      return wanted.starts_with('{') || wanted == given;
    };
    if (endpoint.method == request.method && std::ranges::equal(pattern, request.path, matches)) return &endpoint;
  }
  return nullptr;
}

RestResponse Configuration(const RestCall& call) {
  const std::string database = ToUtf8(Pg(get_database_name, MyDatabaseId));
  if (const std::string warehouse = call.Parameter("warehouse"); !warehouse.empty() && warehouse != database) {
    throw RestResponse::Failure(404, "NoSuchWarehouseException",
                                std::format("this secret is for the warehouse {}, not {}. Each database has its own.",
                                            Quoted(database), Quoted(warehouse)));
  }
  nlohmann::json configuration = {{"defaults", nlohmann::json::object()}, {"overrides", nlohmann::json::object()}};
  for (const Endpoint& endpoint : kEndpoints) {
    if (!endpoint.Writes() || !RecoveryInProgress())
      configuration["endpoints"].push_back(std::format("{} /v1/{{prefix}}/{}", endpoint.method, endpoint.path));
  }
  return JsonResponse(configuration);
}

}  // namespace

RestResponse Route(const protocol::RestRequest& request) try {
  RestCall call{request};
  if (request.method == "GET" && request.path == std::vector<std::string>{"v1", "config"}) return Configuration(call);
  const Endpoint* endpoint = FindEndpoint(request, call.target);
  if (endpoint == nullptr) {
    throw RestResponse::Failure(406, "UnsupportedOperationException",
                                "this catalog has no such endpoint. GET /v1/config lists those that it has.");
  }
  if (endpoint->Writes()) Pg(PreventCommandIfReadOnly, "a change to the catalog");
  if (request.method == "POST") call.body = nlohmann::json::parse(request.body);  // firn-rest has checked its depth.
  return endpoint->handler(call);
} catch (const nlohmann::json::exception& error) {
  throw Error(sqlstate::kInvalidParameterValue, std::string("malformed request: ") + error.what());
}

RestResponse ResponseFor(const Error& error, const protocol::RestRequest& request) {
  std::string message = error.message;
  if (!error.detail.empty() || !error.hint.empty()) message += ".";
  for (const std::string& more : {error.detail, error.hint, "(SQLSTATE " + error.code + ")"}) {
    if (!more.empty()) message += " " + more;
  }
  const auto is = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return error.code.starts_with(start); });
  };
  TableIdentifier target;
  const Endpoint* endpoint = FindEndpoint(request, target);
  const bool is_conflict = is({"40", sqlstate::kLockNotAvailable, sqlstate::kObjectInUse});
  if (is_conflict && endpoint != nullptr && endpoint->commits)
    return RestResponse::Failure(409, "CommitFailedException", message);
  if (is_conflict || is({"53", "57"})) return RestResponse::Unavailable(message);
  if (is({sqlstate::kInsufficientPrivilege, sqlstate::kReadOnlyTransaction}))
    return RestResponse::Failure(403, "ForbiddenException", message);
  if (is({"42P06", sqlstate::kDuplicateTable})) return RestResponse::Failure(409, "AlreadyExistsException", message);
  // A file that is missing or damaged is the client's fault only if the client has named it.
  const bool is_bad_file = request.method == "POST" && is({sqlstate::kUndefinedFile, sqlstate::kDataCorrupted});
  if (is_bad_file || is({"0A", "2", "3F", "42", "54", "55", "P0"}))
    return RestResponse::Failure(400, "BadRequestException", message);
  return RestResponse::Failure(500, "InternalServerError", message);
}

}  // namespace firn
