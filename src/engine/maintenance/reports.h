#pragma once

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

// Returns the rows of a monitoring function, with the columns that the extension's SQL script declares for it.
protocol::ReportRequest::Reply Report(Job& job, const protocol::ReportRequest& request);

}  // namespace firn::engine
