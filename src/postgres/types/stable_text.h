#pragma once

// Values as text in a form that no session setting changes. These may raise PostgreSQL errors.

#include "postgres/types/codec.h"

namespace firn {

// Except for kMoney and kObjectId, the codec needs its `input` and `output`. The text is in the database's encoding.
char* ToStableText(const Codec& codec, Datum value);
Datum FromStableText(const Codec& codec, char* text);

// Nearly every value does. But a tsquery's text, for one, leaves out parentheses that its equality minds.
bool ReadsBackAs(const Codec& codec, const char* text, Datum value);

}  // namespace firn
