#pragma once

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

// docs/maintenance.md has the rules. The backend holds the lock that keeps others from removing rows.
protocol::CompactRequest::Reply Compact(Job& job, const protocol::CompactRequest& request);

}  // namespace firn::engine
