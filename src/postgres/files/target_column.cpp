#include "postgres/files/target_column.h"

#include <nlohmann/json.hpp>

#include "common/text.h"
#include "postgres/files/spellings.h"
#include "postgres/types/stable_text.h"

extern "C" {
#include "utils/jsonfuncs.h"
}

namespace firn {

TargetColumn::TargetColumn(const FormData_pg_attribute& attribute)
    : name(NameOf(attribute)), attnum(attribute.attnum), typmod(attribute.atttypmod) {
  base_type = Pg(getBaseTypeAndTypmod, attribute.atttypid, &typmod);
  bool is_preferred = false;
  Pg(get_type_category_preferred, base_type, &category_, &is_preferred);
}

std::string TargetColumn::Fit(std::string text) const {
  const auto refuse = [&](const char* code) {
    throw Error(code, std::format("type {} cannot hold {} exactly", TypeNameOf(base_type, typmod), Quoted(text)), {},
                "Load it into a column that can, and convert it with SQL.");
  };
  if (is_integer() || (base_type == NUMERICOID && typmod >= 0)) {
    const auto number = ParseNumber(text, '.');
    const int scale = is_integer() ? 0 : (typmod - VARHDRSZ) & 0x7ff;
    if (number && number->decimals > scale) refuse(sqlstate::kInvalidText);
    if (!number || number->is_integer || !is_integer()) return text;
    return Pg([&] {
      const Datum value = DirectFunctionCall3(numeric_in, CStringGetDatum(text.c_str()), 0, Int32GetDatum(-1));
      return numeric_normalize(DatumGetNumeric(value));
    });
  }
  if (const auto date = is_date() ? ParseDate(text, true) : std::nullopt) {
    const bool has_offset = date->zone.find_first_of("123456789") != std::string::npos;
    if ((base_type == DATEOID && !date->is_midnight) || (base_type != TIMESTAMPTZOID && has_offset)) {
      refuse(sqlstate::kInvalidDatetimeFormat);
    }
  }
  return text;
}

std::string TargetColumn::FromJson(std::string json) const {
  if (base_type == INTERVALOID && json.starts_with(R"({"months":)")) {  // As we write it to Parquet.
    const auto parts = nlohmann::json::parse(json);
    const auto part = [&](const char* unit) { return parts.value(unit, nlohmann::json()).dump(); };
    const auto with_sign = [](const std::string& count) { return count.starts_with('-') ? count : "+" + count; };
    return std::format("{} mons {} days {} us", with_sign(part("months")), with_sign(part("days")),
                       with_sign(part("microseconds")));
  }
  if (category_ != TYPCATEGORY_ARRAY && category_ != TYPCATEGORY_COMPOSITE) return json;
  const Datum text = ToTextDatum(json);
  Codec codec{.storage = Storage::kOutputText, .base_type = base_type};
  codec.LoadTextFunctions();
  return ToUtf8(Pg([&] {
    void* cache = nullptr;
    bool is_null = false;
    return ToStableText(codec, json_populate_type(text, JSONOID, base_type, typmod, &cache, CurrentMemoryContext,
                                                  &is_null, false, nullptr));
  }));
}

}  // namespace firn
