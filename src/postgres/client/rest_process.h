#pragma once

// The supervisor's care of firn-rest. That is no PostgreSQL process, so the supervisor also starts its workers for it
// (protocol/rest_messages.h). These functions jump on an error.

#include "postgres/pg/server.h"

namespace firn {

inline constexpr char kRestWorkerFunction[] = "firn_rest_main";

// Starts, stops or restarts firn-rest as the settings say, and answers its requests. Call it after each wait.
void TendRestProcess(bool has_reloaded);
// Readable when there is such a request. PGINVALID_SOCKET if firn-rest is not running.
pgsocket RestProcessSocket();

}  // namespace firn
