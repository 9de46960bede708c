#pragma once

// The engine's part of being a REST catalog: it reads and writes metadata files. The backend decides who may.

#include "engine/job.h"
#include "protocol/catalog_messages.h"

namespace firn::engine {

std::string MetadataText(Job& job, const protocol::MetadataTextRequest& request);
protocol::StageTableRequest::Reply StageTable(const protocol::StageTableRequest& request);
protocol::TableVersion UpdateTable(Job& job, const protocol::UpdateTableRequest& request);

}  // namespace firn::engine
