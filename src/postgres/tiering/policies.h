#pragma once

#include <optional>

#include "postgres/pg/server.h"

namespace firn {

// For the worker: runs each archive policy that is due, as its table's owner, and records how that went.
void RunArchivePolicies();

// The cutoff of the policy of a table that is tiered in place, as of now. Nothing if it has no policy.
std::optional<int64_t> CutoffOfPolicy(Relation table);

// The main function of the worker that RequestMove starts.
void AnswerMoveRequest(Datum segment);

}  // namespace firn
