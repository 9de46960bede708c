#pragma once

// jsonb to text and back, straight on its stored form. PostgreSQL's general functions would take most of the time
// of loading or updating a table with a jsonb column. Both need a UTF-8 database, and may raise PostgreSQL errors.

#include <string_view>

#include "common/buffer.h"
#include "postgres/pg/server.h"

namespace firn {

// Appends exactly what jsonb_out gives.
void PrintJsonb(const Jsonb* jsonb, Buffer& out);

// Reads what PrintJsonb wrote. Returns null for any other spelling, and for escapes, long numbers, and large or deep
// documents: use jsonb_in then.
Jsonb* ParsePrintedJsonb(std::string_view text);

}  // namespace firn
