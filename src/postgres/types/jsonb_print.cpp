#include "postgres/types/decimal.h"
#include "postgres/types/jsonb_text.h"

namespace firn {
namespace {

void PrintEscape(char c, Buffer& out) {
  static constexpr std::string_view kShortForms = "\"\\\b\f\n\r\t";
  static constexpr std::string_view kLetters = "\"\\bfnrt";
  out.AppendValue('\\');
  if (const size_t found = kShortForms.find(c); found != std::string_view::npos)
    return out.AppendValue(kLetters[found]);
  out.Append(c < 16 ? "u000" : "u001");
  out.AppendValue("0123456789abcdef"[c & 15]);
}

void PrintString(std::string_view text, Buffer& out) {
  out.AppendValue('"');
  size_t done = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (static_cast<unsigned char>(text[i]) >= ' ' && text[i] != '"' && text[i] != '\\') continue;
    out.Append(text.substr(done, i - done));
    PrintEscape(text[i], out);
    done = i + 1;
  }
  out.Append(text.substr(done));
  out.AppendValue('"');
}

void PrintNumber(Datum number, Buffer& out) {
  constexpr int kDigits = 18;
  ScaledNumeric scaled = ScaleNumeric(number, kDigits, 0);
  const int scale = scaled.display_scale;
  if (scale > 0 && scale < kDigits) scaled = ScaleNumeric(number, kDigits, scale);
  if (scaled.size != ScaledNumeric::Size::kFits || scale >= kDigits) {
    return out.Append(DatumGetCString(DirectFunctionCall1(numeric_out, number)));
  }
  char digits[kDigits + 2];
  char* first = std::end(digits);
  auto rest = static_cast<uint64_t>(scaled.magnitude);
  for (int place = 0; rest != 0 || place <= scale; ++place, rest /= 10) {
    if (place == scale && scale > 0) *--first = '.';
    *--first = static_cast<char>('0' + rest % 10);
  }
  if (scaled.negative) *--first = '-';
  out.Append({first, std::end(digits)});
}

// Walks a container's children in order: all of an object's keys come before its values.
class Children {
 public:
  Children(const JsonbContainer* container, const char* data, uint32 index)
      : entry_(container->children + index), data_(data), offset_(getJsonbOffset(container, static_cast<int>(index))) {}

  void PrintNext(Buffer& out);

 private:
  const JEntry* entry_;
  const char* data_;
  uint32 offset_;
};

void PrintContainer(const JsonbContainer* container, Buffer& out) {
  check_stack_depth();
  const uint32 count = JsonContainerSize(container);
  const bool is_object = JsonContainerIsObject(container);
  const auto* data = reinterpret_cast<const char*>(container->children + (is_object ? 2 * count : count));
  Children firsts(container, data, 0);
  if (JsonContainerIsScalar(container)) return firsts.PrintNext(out);

  Children values(container, data, is_object ? count : 0);
  out.AppendValue(is_object ? '{' : '[');
  for (uint32 i = 0; i < count; ++i) {
    if (i > 0) out.Append(", ");
    firsts.PrintNext(out);
    if (!is_object) continue;
    out.Append(": ");
    values.PrintNext(out);
  }
  out.AppendValue(is_object ? '}' : ']');
}

void Children::PrintNext(Buffer& out) {
  const JEntry entry = *entry_++;
  const uint32 start = offset_;
  JBE_ADVANCE_OFFSET(offset_, entry);
  const char* aligned = data_ + INTALIGN(start);
  if (JBE_ISSTRING(entry)) {
    PrintString({data_ + start, offset_ - start}, out);
  } else if (JBE_ISNUMERIC(entry)) {
    PrintNumber(PointerGetDatum(aligned), out);
  } else if (JBE_ISCONTAINER(entry)) {
    PrintContainer(reinterpret_cast<const JsonbContainer*>(aligned), out);
  } else if (JBE_ISNULL(entry)) {
    out.Append("null");
  } else {
    out.Append(JBE_ISBOOL_TRUE(entry) ? "true" : "false");
  }
}

}  // namespace

void PrintJsonb(const Jsonb* jsonb, Buffer& out) { PrintContainer(&jsonb->root, out); }

}  // namespace firn
