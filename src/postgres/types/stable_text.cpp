#include "postgres/types/stable_text.h"

namespace firn {
namespace {

// The variables are set directly: going through SET for each value would cost more than the conversion.
auto WithFixedSettings(const auto& convert) {
  static pg_tz* const utc = pg_tzset_offset(0);
  const auto saved =
      std::tuple(DateStyle, DateOrder, IntervalStyle, extra_float_digits, bytea_output, session_timezone);
  const auto settings =
      std::tie(DateStyle, DateOrder, IntervalStyle, extra_float_digits, bytea_output, session_timezone);
  auto assign = settings;
  assign = std::tuple(USE_ISO_DATES, DATEORDER_YMD, INTSTYLE_POSTGRES, 1, BYTEA_OUTPUT_HEX, utc);
  const AtExit restore([&] { assign = saved; });
  return Pg(convert);
}

}  // namespace

char* ToStableText(const Codec& codec, Datum value) {
  if (codec.storage == Storage::kObjectId) return psprintf("%u", DatumGetObjectId(value));
  if (codec.storage == Storage::kMoney) {
    const int64 cents = DatumGetInt64(value);
    const uint64 magnitude = cents < 0 ? -static_cast<uint64>(cents) : cents;
    return psprintf("%s" UINT64_FORMAT ".%02d", cents < 0 ? "-" : "", magnitude / 100,
                    static_cast<int>(magnitude % 100));
  }
  return WithFixedSettings([&] { return OutputFunctionCall(codec.output, value); });
}

Datum FromStableText(const Codec& codec, char* text) {
  if (codec.storage == Storage::kObjectId) return DirectFunctionCall1(oidin, CStringGetDatum(text));
  if (codec.storage == Storage::kMoney) {
    if (char* point = strchr(text, '.')) std::memmove(point, point + 1, strlen(point));
    return Int64GetDatum(pg_strtoint64(text));
  }
  return WithFixedSettings([&] { return InputFunctionCall(codec.input, text, codec.input_parameter, -1); });
}

}  // namespace firn
