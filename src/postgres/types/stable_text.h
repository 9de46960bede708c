#pragma once

// Values as text in a form that no session setting changes. These may raise PostgreSQL errors.

#include "postgres/types/codec.h"

namespace firn {

// Except for kMoney and kObjectId, the codec needs its `input` and `output`. The text is in the database's encoding.
char* ToStableText(const Codec& codec, Datum value);
Datum FromStableText(const Codec& codec, char* text);

}  // namespace firn
