#include <vector>

#include "postgres/types/decimal.h"
#include "postgres/types/jsonb_text.h"

namespace firn {
namespace {

constexpr size_t kMaxTextBytes = 64 << 10;
constexpr int kMaxDepth = 32;
constexpr size_t kMaxDigits = 18;

// In jsonb, a container's header and JEntry array come before its data, so its number of children must be known first.
// The text is therefore cut into tokens, and written out in a second pass.
struct Token {
  JEntry type = JENTRY_ISNULL;
  std::string_view text;  // A string's content.
  int64_t unscaled = 0;
  int scale = 0;
  uint32 header = 0;  // A container's flags and count.
  size_t end = 0;     // The index after the token and all that it holds.
};

class Tokenizer {
 public:
  Tokenizer(std::string_view text, std::vector<Token>& tokens) : rest_(text), tokens_(tokens) {}

  bool Document() { return Value(0) && rest_.empty(); }

 private:
  bool Take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool Add(Token token) {
    token.end = tokens_.size() + 1;
    tokens_.push_back(token);
    return true;
  }

  bool Value(int depth) {
    if (rest_.empty() || depth > kMaxDepth) return false;
    switch (rest_[0]) {
      case '"':
        return String();
      case '{':
        return Container(JB_FOBJECT, "}", depth);
      case '[':
        return Container(JB_FARRAY, "]", depth);
      case 'n':
        return Take("null") && Add({JENTRY_ISNULL});
      case 't':
        return Take("true") && Add({JENTRY_ISBOOL_TRUE});
      case 'f':
        return Take("false") && Add({JENTRY_ISBOOL_FALSE});
      default:
        return Number();
    }
  }

  bool String() {
    if (!Take("\"")) return false;
    size_t length = 0;
    for (; length < rest_.size() && rest_[length] != '"'; ++length) {
      if (rest_[length] == '\\' || static_cast<unsigned char>(rest_[length]) < ' ') return false;
    }
    Add({JENTRY_ISSTRING, rest_.substr(0, length)});
    rest_.remove_prefix(length);
    return Take("\"");
  }

  size_t Digits(int64_t& value) {
    size_t count = 0;
    for (; count < rest_.size() && rest_[count] >= '0' && rest_[count] <= '9'; ++count) {
      value = value * 10 + (rest_[count] - '0');
    }
    rest_.remove_prefix(count);
    return count;
  }

  bool Number() {
    const bool negative = Take("-");
    const bool starts_with_zero = rest_.starts_with('0');
    int64_t value = 0;
    const size_t whole = Digits(value);
    const bool has_point = Take(".");
    const size_t scale = has_point ? Digits(value) : 0;
    if (whole == 0 || (starts_with_zero && whole > 1) || (has_point && scale == 0) || whole + scale > kMaxDigits) {
      return false;
    }
    return Add({.type = JENTRY_ISNUMERIC, .unscaled = negative ? -value : value, .scale = static_cast<int>(scale)});
  }

  // jsonb keeps an object's keys unique, and sorted by length and then by bytes. Text with any other order is refused.
  bool Key(bool is_first, std::string_view& previous) {
    if (!String() || !Take(": ")) return false;
    const std::string_view key = tokens_.back().text;
    const bool ascends = is_first || std::pair(previous.size(), previous) < std::pair(key.size(), key);
    previous = key;
    return ascends;
  }

  bool Container(uint32 flag, std::string_view closer, int depth) {
    const size_t self = tokens_.size();
    Add({JENTRY_ISCONTAINER});
    rest_.remove_prefix(1);
    uint32 count = 0;
    for (std::string_view key; !Take(closer); ++count) {
      if ((count > 0 && !Take(", ")) || (flag == JB_FOBJECT && !Key(count == 0, key)) || !Value(depth + 1))
        return false;
    }
    tokens_[self].header = flag | count;
    tokens_[self].end = tokens_.size();
    return true;
  }

  std::string_view rest_;
  std::vector<Token>& tokens_;
};

void Align(Buffer& out) {
  while (out.size() % sizeof(int32) != 0) out.AppendValue('\0');
}

void WriteToken(const std::vector<Token>& tokens, size_t index, Buffer& out);

void WriteContainer(const std::vector<Token>& tokens, uint32 header, size_t first, size_t end, Buffer& out) {
  const bool is_object = (header & JB_FOBJECT) != 0;
  Align(out);
  out.AppendValue(header);
  const size_t entries = out.size();
  out.Extend(sizeof(JEntry) * (header & JB_CMASK) * (is_object ? 2 : 1));
  const size_t data = out.size();

  size_t written = 0;
  const auto write = [&](size_t index) {
    const size_t start = out.size();
    WriteToken(tokens, index, out);
    const bool holds_offset = written % JB_OFFSET_STRIDE == 0;
    const JEntry entry =
        tokens[index].type | (holds_offset ? (out.size() - data) | JENTRY_HAS_OFF : out.size() - start);
    std::memcpy(out.data() + entries + sizeof entry * written, &entry, sizeof entry);
    ++written;
  };
  if (is_object) {
    // Each value's token follows its key's, but jsonb stores all keys before the first value.
    for (size_t key = first; key < end; key = tokens[key + 1].end) write(key);
    for (size_t key = first; key < end; key = tokens[key + 1].end) write(key + 1);
  } else {
    for (size_t element = first; element < end; element = tokens[element].end) write(element);
  }
}

void WriteToken(const std::vector<Token>& tokens, size_t index, Buffer& out) {
  const Token& token = tokens[index];
  if (token.type == JENTRY_ISCONTAINER) return WriteContainer(tokens, token.header, index + 1, token.end, out);
  if (token.type != JENTRY_ISNUMERIC) return out.Append(token.text);
  char* number = DatumGetPointer(MakeNumeric(token.unscaled, token.scale, /*trim=*/false));
  Align(out);
  out.Append({number, VARSIZE(number)});
  pfree(number);
}

}  // namespace

Jsonb* ParsePrintedJsonb(std::string_view text) {
  // Static, because the long jump of a PostgreSQL error would skip the destructors of local variables.
  static std::vector<Token> tokens;
  static Buffer out;
  tokens.clear();
  out.Truncate(0);
  if (text.size() > kMaxTextBytes || !Tokenizer(text, tokens).Document()) return nullptr;

  out.Extend(VARHDRSZ);
  if (tokens[0].type == JENTRY_ISCONTAINER) {
    WriteToken(tokens, 0, out);
  } else {
    WriteContainer(tokens, JB_FARRAY | JB_FSCALAR | 1, 0, 1, out);
  }
  void* result = std::memcpy(palloc(out.size()), out.data(), out.size());
  SET_VARSIZE(result, out.size());
  return static_cast<Jsonb*>(result);
}

}  // namespace firn
