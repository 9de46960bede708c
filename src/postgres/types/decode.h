#pragma once

#include "postgres/types/codec.h"
#include "protocol/batch.h"

namespace firn {

// A row's value, allocated in the current memory context. Call it through Pg.
Datum DecodeValue(const Codec& codec, const protocol::Column& column, size_t row, bool& is_null);

// Throws Error unless `column` has the form that DecodeValue will take it to have.
void CheckForm(const Codec& codec, const protocol::Column& column);

}  // namespace firn
