#pragma once

#include "common/error.h"
#include "protocol/rest_messages.h"

namespace firn {

// Runs the handler for the request's method and path, in the caller's transaction. Throws what that throws.
protocol::RestResponse Route(const protocol::RestRequest& request);

// The status that the protocol has for an error of PostgreSQL's or ours.
protocol::RestResponse ResponseFor(const Error& error, const protocol::RestRequest& request);

}  // namespace firn
