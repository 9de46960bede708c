#pragma once

namespace firn {

// The life of a background worker that answers firn-rest's requests, as one role in one database.
void RunRestWorker();

}  // namespace firn
