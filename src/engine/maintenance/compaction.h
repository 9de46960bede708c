#pragma once

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

// Does one step of compaction, by the rules in docs/maintenance.md. Rewriting a file changes its rows' positions, so
// the backend holds the table's rows lock, which keeps out transactions that update or delete.
protocol::CompactRequest::Reply Compact(Job& job, const protocol::CompactRequest& request);

}  // namespace firn::engine
