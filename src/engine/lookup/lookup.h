#pragma once

// Answers to the requests of protocol/lookup_messages.h.

#include <functional>

#include "engine/job.h"
#include "protocol/lookup_messages.h"

namespace firn::engine {

// Calls `send` with the reply, and then with the same reply and further rows for as long as it `has_more`.
void LookUp(Job& job, protocol::LookupRequest request,
            const std::function<void(const protocol::LookupRequest::Reply&)>& send);

std::vector<iceberg::ValueRange> BoundsOf(Job& job, const protocol::BoundsRequest& request);

}  // namespace firn::engine
