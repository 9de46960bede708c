#pragma once

#include "postgres/types/codec.h"
#include "protocol/batch.h"

namespace firn {

// A row's value, allocated in the current memory context. Call it through Pg.
Datum DecodeValue(const Codec& codec, const protocol::Column& column, size_t row, bool& is_null);

// DecodeValue reads the column's bytes unchecked. This throws Error unless the column has the shape and width that
// `codec` implies.
void CheckColumnShape(const Codec& codec, const protocol::Column& column);

}  // namespace firn
