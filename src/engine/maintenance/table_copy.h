#pragma once

#include "engine/job.h"
#include "protocol/messages.h"

namespace firn::engine {

// Makes a new table in a folder of its own, with the rows of main and of every branch and tag rewritten into new files.
protocol::TableVersion CopyTable(Job& job, const protocol::CopyTableRequest& request);

}  // namespace firn::engine
