#pragma once

// Between firn-rest, which speaks HTTP, and the workers that answer its requests. See docs/rest-catalog.md.
//
// To get a worker, firn-rest writes a WorkerLaunch to its standard input, a socket whose other end the supervisor has,
// and reads one byte: whether there was room. The worker connects to kRestSocket, and sends the ticket in a kAccepted
// frame. Then each RestRequest is answered by a RestResponse.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/fields.h"

namespace firn::protocol {

// In the data directory, but not in the engine's folder, which each start of the engine empties.
inline constexpr char kRestSocket[] = "pgsql_tmp_firn_rest";

// firn-rest ends with this status if its settings are wrong, and is then not started again before a reload.
inline constexpr int kRestMisconfigured = 2;

// A secret names its database and role by their OIDs, since a client asks for a token before it names either.
struct RestLogin {
  // None if `secret` does not have the form of one.
  static std::optional<RestLogin> Of(std::string_view secret);
  std::string NewSecret() const;

  uint32_t database = 0;
  uint32_t role = 0;

  auto operator<=>(const RestLogin&) const = default;
};

struct WorkerLaunch {
  RestLogin login;
  uint64_t ticket = 0;
};

struct RestRequest {
  std::string secret;
  std::optional<std::string> role;  // The name that the client gave with it.
  std::string method;               // Empty if only the secret is to be checked.
  std::vector<std::string> path;    // Its parts, decoded.
  std::map<std::string, std::string> query;
  std::string if_none_match;
  std::string body;
  FIRN_FIELDS(secret, role, method, path, query, if_none_match, body)
};

struct RestResponse {
  // With the protocol's IcebergErrorResponse. `type` is the name of an exception of Iceberg's Java library.
  static RestResponse Failure(int32_t status, std::string_view type, std::string_view message);
  // The same for every reason, so that a stranger learns nothing about roles.
  static RestResponse NotAuthorized();
  static RestResponse Unavailable(std::string_view message);

  int32_t status = 204;
  std::string body;
  std::string etag;
  FIRN_FIELDS(status, body, etag)
};

}  // namespace firn::protocol
