#include "protocol/rest_messages.h"

#include <format>
#include <utility>

#include "common/json.h"
#include "common/numbers.h"
#include "common/text.h"

namespace firn::protocol {
namespace {

constexpr size_t kSecretRandomBytes = 32;

}  // namespace

std::optional<RestLogin> RestLogin::Of(std::string_view secret) {
  const std::vector<std::string> parts = Split(secret, '_');
  if (parts.size() != 4 || parts[0] != "firn" || parts[3].size() != 2 * kSecretRandomBytes) return std::nullopt;
  const int64_t database = ParseWholeNumber(parts[1]).value_or(0);
  const int64_t role = ParseWholeNumber(parts[2]).value_or(0);
  // To PostgreSQL, a worker with no role is a superuser.
  if (database <= 0 || role <= 0 || !std::in_range<uint32_t>(std::max(database, role))) return std::nullopt;
  return RestLogin{static_cast<uint32_t>(database), static_cast<uint32_t>(role)};
}

std::string RestLogin::NewSecret() const {
  return std::format("firn_{}_{}_{}", database, role, Hex(RandomBytes(kSecretRandomBytes)));
}

RestResponse RestResponse::Failure(int32_t status, std::string_view type, std::string_view message) {
  const nlohmann::json body = {{"error", {{"message", message}, {"type", type}, {"code", status}}}};
  return {status, body.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace)};
}

RestResponse RestResponse::NotAuthorized() {
  return Failure(401, "NotAuthorizedException",
                 "the secret is missing, wrong or revoked, or its role may not log in. "
                 "firn.create_rest_secret(role) makes one.");
}

RestResponse RestResponse::Unavailable(std::string_view message) {
  return Failure(503, "ServiceUnavailableException", message);
}

}  // namespace firn::protocol
