#pragma once

#include <vector>

#include "engine/job.h"
#include "engine/scan/scan_source.h"
#include "protocol/messages.h"

namespace firn::engine {

// Sets each file's `deleted` from its delete files and the view's hidden rows.
//
// All three kinds of delete become positions, cached by file. So a scan has one way to skip rows, keeps its order,
// and pays for the join with equality deletes once.
void ApplyDeletes(Job& job, const protocol::TableView& view, std::vector<ScanFile>& files);

// All data files of a committed version, with `deleted` set.
std::vector<ScanFile> FilesWithDeletes(Job& job, const std::string& address, bool refuses_outside_files);

}  // namespace firn::engine
