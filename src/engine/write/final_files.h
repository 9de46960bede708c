#pragma once

#include "engine/job.h"
#include "protocol/messages.h"

namespace firn::engine {

// Until commit, a transaction's changes are not all in Iceberg's form: deleted rows are a set of row numbers, and
// inserted rows may be in staged files or in no file yet. This writes the missing data and delete files, and returns
// what the snapshot is to add and remove. It is the slow half of a commit, and runs before the commit lock is taken.
//
// A data file with deleted rows is removed if no row is left, and rewritten if more than `copy_on_write_percent` of its
// rows are deleted. Otherwise it gets one new delete file, which replaces those that applied to it alone.
iceberg::FileChanges WriteFinalFiles(Job& job, const protocol::FinalFilesRequest& request);

}  // namespace firn::engine
