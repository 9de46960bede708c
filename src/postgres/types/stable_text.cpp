#include "postgres/types/stable_text.h"

#include <tuple>

#include "postgres/types/decimal.h"
#include "postgres/types/unchecked_input.h"

extern "C" {
#include "utils/datum.h"
}

namespace firn {
namespace {

// Runs `convert` with fixed values for the GUCs that affect a type's text. Their variables are set directly: going
// through SET for each value would cost more than the conversion.
auto WithFixedSettings(const auto& convert) {
  static pg_tz* const utc = pg_tzset_offset(0);
  const auto saved =
      std::tuple(DateStyle, DateOrder, IntervalStyle, extra_float_digits, bytea_output, session_timezone);
  auto settings = std::tie(DateStyle, DateOrder, IntervalStyle, extra_float_digits, bytea_output, session_timezone);
  settings = std::tuple(USE_ISO_DATES, DATEORDER_YMD, INTSTYLE_POSTGRES, 1, BYTEA_OUTPUT_HEX, utc);
  const AtExit restore([&] { settings = saved; });
  return Pg(convert);
}

// Other engines may write any number of decimals.
Datum MoneyFromText(const char* text) {
  constexpr int kDigits = 19;
  const ScaledNumeric amount =
      ScaleNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(text), 0, Int32GetDatum(-1)), kDigits, 2);
  const Int128 cents = amount.Signed(amount.magnitude);
  if (amount.size != ScaledNumeric::Size::kFits || amount.inexact || cents != static_cast<int64>(cents))
    ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("type money cannot hold \"%s\" exactly", text));
  return Int64GetDatum(static_cast<int64>(cents));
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
  if (codec.storage == Storage::kMoney) return MoneyFromText(text);
  return WithFixedSettings([&] {
    return codec.holds_domain ? InputWithoutDomainChecks(codec.base_type, text)
                              : InputFunctionCall(codec.input, text, codec.input_parameter, -1);
  });
}

bool ReadsBackAs(const Codec& codec, const char* text, Datum value) {
  const Datum read = FromStableText(codec, pstrdup(text));
  if (datum_image_eq(read, value, codec.by_value, codec.length)) return true;
  // The bytes may differ in padding alone, which the binary form does not have.
  int16 length = 0;
  bool by_value = false;
  char alignment = 0;
  char delimiter = 0;
  Oid parameter = InvalidOid;
  Oid send = InvalidOid;
  get_type_io_data(codec.base_type, IOFunc_send, &length, &by_value, &alignment, &delimiter, &parameter, &send);
  const auto binary = [&](Datum one) { return PointerGetDatum(OidSendFunctionCall(send, one)); };
  return OidIsValid(send) && datum_image_eq(binary(read), binary(value), /*typByVal=*/false, /*typLen=*/-1);
}

}  // namespace firn
