#include "rest_server/requests.h"

#include <openssl/evp.h>

#include <format>

#include "common/json.h"
#include "common/json_shape.h"
#include "common/text.h"
#include "common/url.h"
#include "rest_server/limits.h"

namespace firn::rest_server {
namespace {

using protocol::RestRequest;
using protocol::RestResponse;

std::map<std::string, std::string> ParseForm(std::string_view text) {
  std::map<std::string, std::string> fields;
  for (const std::string& pair : Split(text, '&')) {
    const size_t equals = pair.find('=');
    if (equals != std::string::npos)
      fields[PercentDecoded(pair.substr(0, equals))] = PercentDecoded(pair.substr(equals + 1));
  }
  return fields;
}

// What follows the scheme's name in an Authorization header, or nothing if it has another scheme.
std::string CredentialsOf(std::string_view authorization, std::string_view scheme) {
  const size_t space = std::min(authorization.find(' '), authorization.size());
  return AsciiLower(authorization.substr(0, space)) == scheme ? std::string(Trimmed(authorization.substr(space))) : "";
}

std::string FromBase64(const std::string& text) {
  std::string bytes(text.size() + 1, '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), reinterpret_cast<const unsigned char*>(text.data()),
                  static_cast<int>(text.size()));
  bytes.resize(bytes.find('\0'));
  return bytes;
}

RestResponse OAuthFailure(int32_t status, const char* error, const char* description) {
  return {status, nlohmann::json{{"error", error}, {"error_description", description}}.dump()};
}

}  // namespace

RestRequest RequestFor(std::string_view method, std::string_view target, std::string_view authorization) {
  RestRequest request{.secret = CredentialsOf(authorization, "bearer"), .method = std::string(method)};
  const size_t question = std::min(target.find('?'), target.size());
  for (const std::string& part : Split(target.substr(0, question), '/')) {
    if (!part.empty()) request.path.push_back(PercentDecoded(part));
  }
  if (question < target.size()) request.query = ParseForm(target.substr(question + 1));
  return request;
}

bool IsTokenRequest(const RestRequest& request) {
  return request.method == "POST" && request.path == std::vector<std::string>{"v1", "oauth", "tokens"};
}

RestRequest CheckForToken(std::string_view form, std::string_view authorization) {
  std::map<std::string, std::string> fields = ParseForm(form);
  if (fields["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange") return {fields["subject_token"]};
  if (fields["grant_type"] != "client_credentials")
    throw OAuthFailure(400, "unsupported_grant_type", "Use client_credentials, with the role as the client_id.");
  const std::string basic = FromBase64(CredentialsOf(authorization, "basic"));
  if (const size_t colon = basic.rfind(':'); colon != std::string::npos)
    return {basic.substr(colon + 1), basic.substr(0, colon)};
  return {fields["client_secret"], fields["client_id"].empty() ? std::nullopt : std::optional(fields["client_id"])};
}

RestResponse TokenResponse(const RestRequest& check, const RestResponse& outcome) {
  if (outcome.status == 401) {
    return OAuthFailure(401, "invalid_client",
                        "The secret is wrong, revoked or another role's, or its role may not log in.");
  }
  if (outcome.status >= 400) return outcome;
  return {200, nlohmann::json{{"access_token", check.secret},
                              {"token_type", "bearer"},
                              {"issued_token_type", "urn:ietf:params:oauth:token-type:access_token"}}
                   .dump()};
}

void CheckJsonLimits(std::string_view body) {
  const JsonShape shape = JsonShape::Of(body);
  if (shape.depth <= kMostJsonDepth && shape.values <= kMostJsonValues) return;
  throw RestResponse::Failure(
      400, "BadRequestException",
      std::format("a request may have {} levels of nesting and {} values at most", kMostJsonDepth, kMostJsonValues));
}

}  // namespace firn::rest_server
