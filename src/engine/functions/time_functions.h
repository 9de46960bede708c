#pragma once

namespace firn::engine {

// Whether the server takes the longest interval of either sign for an infinity. Set it before the first request.
void SetHasInfiniteIntervals(bool has_them);

}  // namespace firn::engine
