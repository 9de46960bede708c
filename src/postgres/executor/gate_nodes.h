#pragma once

// The two nodes of pushdown/archive_gate.h, as they run.
namespace firn {

void RegisterGateNodes();

}  // namespace firn
