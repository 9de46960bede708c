#pragma once

// DuckDB spills the blocks of all queries to the same files, on the thread of whichever query needs room. So it can
// neither tell how much one query has spilled, nor make a failed write fail that query alone. Each connection therefore
// gets a buffer manager of ours. Its blocks are in DuckDB's one pool, but they spill to a file of the query's own.

#include "engine/duck/memory_pool.h"

namespace firn::engine {

// Call it on a new connection. Its queries then take their memory through `memory`.
void UseQueryBuffers(duckdb::ClientContext& context, duckdb::shared_ptr<QueryMemory> memory);

}  // namespace firn::engine
