#pragma once

#include "engine/job.h"
#include "protocol/messages.h"

namespace firn::engine {

// Writes what a transaction's pending changes still need, and says what its commit adds and removes.
//
// A file that lost rows leaves the table if none is left, is rewritten if more than the copy-on-write share is
// gone, and otherwise gets one delete file that replaces its earlier ones.
iceberg::FileChanges WriteFinalFiles(Job& job, const protocol::FinalFilesRequest& request);

}  // namespace firn::engine
