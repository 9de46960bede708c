#pragma once

#include "postgres/types/codec.h"
#include "protocol/batch.h"

namespace firn {

// A list, map or struct as jsonb. A map's keys become text; numbers and booleans keep their JSON types, and other
// values are strings in PostgreSQL's ISO spelling. Call it through Pg.
Datum DecodeNestedJsonb(const Codec& codec, const protocol::Column& column, size_t row);

// The JSON text of a nested value, or the plain text of a primitive, in the database's encoding.
char* ValueText(const Codec& codec, const protocol::Column& column, size_t row);

}  // namespace firn
