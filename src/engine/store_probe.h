#pragma once

#include "engine/job.h"
#include "protocol/external_messages.h"

namespace firn::engine {

// A store's failure is in the reply, and is not thrown.
protocol::ProbeStoreRequest::Reply ProbeStore(Job& job, const protocol::ProbeStoreRequest& request);

}  // namespace firn::engine
