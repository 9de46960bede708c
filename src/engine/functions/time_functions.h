#pragma once

namespace firn::engine {

// From PostgreSQL 17 on, the largest and the smallest interval stand for infinity and -infinity. Call this before the
// first request, to say whether the server is such a version.
void SetHasInfiniteIntervals(bool has_them);

}  // namespace firn::engine
