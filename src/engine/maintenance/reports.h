#pragma once

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

// The columns are those of the functions in the extension's script.
protocol::ReportRequest::Reply Report(Job& job, const protocol::ReportRequest& request);

}  // namespace firn::engine
