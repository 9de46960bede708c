#pragma once

// Converts between numeric and scaled 128-bit integers. It works on numeric's on-disk form, because PostgreSQL's own
// functions are too slow for bulk work. These functions may raise PostgreSQL errors.

#include "common/numbers.h"
#include "postgres/pg/server.h"

namespace firn {

// A numeric times 10^scale, cut toward zero.
struct ScaledNumeric {
  enum class Size : uint8_t { kFits, kTooLarge, kNan };  // Infinity is too large.

  Size size = Size::kFits;
  bool negative = false;
  Int128 magnitude = 0;
  bool inexact = false;    // Digits other than 0 were cut off.
  bool rounds_up = false;  // What was cut off is at least a half.
  int display_scale = 0;

  Int128 Signed(Int128 value) const { return negative ? -value : value; }
};

ScaledNumeric ScaleNumeric(Datum numeric, int precision, int scale);

inline int DisplayScaleOf(Datum numeric) { return ScaleNumeric(numeric, 1, 0).display_scale; }

// `unscaled` / 10^`scale`. It shows `scale` decimals, or with `trim` no trailing zeros.
Datum MakeNumeric(Int128 unscaled, int scale, bool trim);

}  // namespace firn
