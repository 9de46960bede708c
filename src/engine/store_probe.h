#pragma once

#include "engine/job.h"
#include "protocol/external_messages.h"

namespace firn::engine {

// Tests a location by writing, reading, listing and deleting a small file. A failure is not thrown: the reply has the
// error and the step that failed.
protocol::ProbeStoreRequest::Reply ProbeStore(Job& job, const protocol::ProbeStoreRequest& request);

}  // namespace firn::engine
