#pragma once

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

// Reads every file of every snapshot from the store, bypassing all caches. Returns a row for each file that has a
// problem: its path, and what is wrong with it.
protocol::ReportRequest::Reply FindProblems(Job& job, const protocol::ReportRequest& request);

}  // namespace firn::engine
