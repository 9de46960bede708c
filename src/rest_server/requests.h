#pragma once

// From the parts of an HTTP request to a RestRequest. Each function throws a RestResponse for what it refuses.

#include <string_view>

#include "protocol/rest_messages.h"

namespace firn::rest_server {

// All but the body.
protocol::RestRequest RequestFor(std::string_view method, std::string_view target, std::string_view authorization);

// OAuth's endpoint, which takes a secret in its form, or as HTTP's basic authentication.
bool IsTokenRequest(const protocol::RestRequest& request);
// The request that checks that secret.
protocol::RestRequest CheckForToken(std::string_view form, std::string_view authorization);
// The token is the secret itself, so it needs no state, outlives a restart, and ends with its revocation.
protocol::RestResponse TokenResponse(const protocol::RestRequest& check, const protocol::RestResponse& outcome);

void CheckJsonLimits(std::string_view body);

}  // namespace firn::rest_server
