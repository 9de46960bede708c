#pragma once

// The requests that make a new version of a table's metadata.

#include "engine/job.h"
#include "protocol/messages.h"

namespace firn::engine {

protocol::TableVersion CreateTable(Job& job, const protocol::CreateTableRequest& request);
protocol::TableVersion AlterTable(Job& job, const protocol::AlterTableRequest& request);
protocol::TableVersion Commit(Job& job, protocol::CommitRequest request);

}  // namespace firn::engine
