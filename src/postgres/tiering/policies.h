#pragma once

namespace firn {

// For the worker: runs each archive policy that is due, as its table's owner, and records how that went.
void RunArchivePolicies();

}  // namespace firn
