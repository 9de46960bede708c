#pragma once

// How the server computes, where the engine would otherwise do as the newest version does. These functions throw.

#include <string_view>

#include "postgres/pg/support.h"
#include "protocol/engine_values.h"

namespace firn {

// Whether this server's built-in function, named as in C, has other results or errors than the engine's.
bool DiffersFromEngine(std::string_view function);

// Without them, the longest interval of either sign is one like any other. The engine is told when it starts.
inline constexpr bool kHasInfiniteIntervals = PG_VERSION_NUM >= 170000;

// Whether the collation orders text by its bytes.
bool OrdersByBytes(Oid collation);

// For a collation that does not. None if the engine cannot load its library.
std::optional<protocol::Collation> DescribeCollation(Oid collation);

// True only if the character has no case, and no bearing on its neighbours'. False in doubt.
bool IsKnownToBeCaseless(pg_wchar point);

}  // namespace firn
