#include "postgres/types/nested_jsonb.h"

#include "postgres/types/decode.h"
#include "postgres/types/stable_text.h"

extern "C" {
#include "utils/json.h"
}

namespace firn {
namespace {

using iceberg::Kind;
using protocol::Column;

void Print(const Codec& codec, const Column& column, size_t row, StringInfo out);

void PrintMembers(const Codec& codec, const Column& column, size_t row, StringInfo out) {
  for (size_t i = 0; i < codec.members.size(); ++i) {
    const std::string& name = codec.type.fields[i].name;
    if (i > 0) appendStringInfoChar(out, ',');
    escape_json(out, pg_any_to_server(name.c_str(), static_cast<int>(name.size()), PG_UTF8));
    appendStringInfoChar(out, ':');
    Print(codec.members[i], column.children[i], row, out);
  }
}

void PrintElements(const Codec& codec, const Column& column, size_t row, StringInfo out) {
  const Codec& element = codec.members[0];
  const Column& elements = column.children[0];
  for (size_t i = column.Start(row); i < column.End(row); ++i) {
    if (i > column.Start(row)) appendStringInfoChar(out, ',');
    if (!codec.type.is_map) {
      Print(element, elements, i, out);
      continue;
    }
    escape_json(out, ValueText(element.members[0], elements.children[0], i));
    appendStringInfoChar(out, ':');
    Print(element.members[1], elements.children[1], i, out);
  }
}

void Print(const Codec& codec, const Column& column, size_t row, StringInfo out) {
  const Kind kind = codec.type.kind;
  if (column.IsNull(row)) return appendStringInfoString(out, "null");
  if (kind == Kind::kBoolean) return appendStringInfoString(out, column.At<uint8_t>(row) != 0 ? "true" : "false");
  if (codec.type.IsNested()) {
    const bool is_object = kind == Kind::kStruct || codec.type.is_map;
    appendStringInfoChar(out, is_object ? '{' : '[');
    if (kind == Kind::kStruct) {
      PrintMembers(codec, column, row, out);
    } else {
      PrintElements(codec, column, row, out);
    }
    appendStringInfoChar(out, is_object ? '}' : ']');
    return;
  }
  const char* text = ValueText(codec, column, row);
  const bool is_number = kind == Kind::kInt || kind == Kind::kLong || kind == Kind::kDecimal || codec.type.IsFloating();
  const bool is_finite = std::strpbrk(text, "NI") == nullptr;  // JSON has no numbers for NaN and Infinity.
  if (is_number && is_finite) {
    appendStringInfoString(out, text);
  } else {
    escape_json(out, text);
  }
}

}  // namespace

char* ValueText(const Codec& codec, const Column& column, size_t row) {
  if (codec.type.IsNested() || codec.type.kind == Kind::kBoolean || column.IsNull(row)) {
    StringInfo text = makeStringInfo();
    Print(codec, column, row, text);
    return text->data;
  }
  bool is_null = false;
  return ToStableText(codec, DecodeValue(codec, column, row, is_null));
}

Datum DecodeNestedJsonb(const Codec& codec, const Column& column, size_t row) {
  return DirectFunctionCall1(jsonb_in, CStringGetDatum(ValueText(codec, column, row)));
}

}  // namespace firn
