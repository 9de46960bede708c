#pragma once

#include "engine/job.h"
#include "protocol/messages.h"

namespace firn::engine {

protocol::TableVersion CopyTable(Job& job, const protocol::CopyTableRequest& request);

}  // namespace firn::engine
