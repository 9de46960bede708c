#pragma once

namespace firn {

// Registers the background worker that starts firn-engine, restarts it and stops it with the server.
void RegisterEngineSupervisor();

}  // namespace firn
