#pragma once

// A backend has a worker do its flushes (maintenance/flush_worker.h). So a flush holds no lock for as long as the
// user's transaction lasts, and needs neither its right to write nor its commit.

#include <optional>

#include "common/error.h"
#include "postgres/pg/server.h"

namespace firn {

// Returns once every change that was committed before the call is in the table's files. Throws Error if the flush
// fails. Returns false, and waits for nothing, if a lock of this transaction's would block it. On a standby it does
// nothing.
bool RequestFlush(Oid relid);
// The same, and a table that is tiered in place also gives up the rows that its policy finds due.
bool RequestMove(Oid relid);

enum class FlushAttempt : uint8_t { kDone, kTableIsLocked, kCommitIsLocked };

// The worker's answer.
struct FlushOutcome {
  FlushAttempt attempt = FlushAttempt::kDone;
  std::optional<Error> failure;
  FIRN_FIELDS(attempt, failure)
};

}  // namespace firn
