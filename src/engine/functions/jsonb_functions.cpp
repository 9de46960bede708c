// Functions on jsonb, which Iceberg stores as text. The text is assumed to be valid JSON, so these only scan for the
// parts that they need, instead of parsing all of it.

#include <algorithm>

#include <cstring>
#include "common/json.h"
#include "common/text.h"
#include "engine/functions/numeric.h"
#include "engine/functions/registry.h"

namespace firn::engine {
namespace {

using Text = std::string_view;

constexpr int kMaxDepth = 1000;

bool IsObject(Text value) { return value.starts_with('{'); }
bool IsArray(Text value) { return value.starts_with('['); }
bool IsNumber(Text value) { return value.starts_with('-') || (!value.empty() && value[0] >= '0' && value[0] <= '9'); }

// The keys and values of an object, or the elements of an array, as their text.
class Items {
 public:
  explicit Items(Text container) : rest_(container.size() < 2 ? Text() : container.substr(1, container.size() - 2)) {}

  // Empty at the end.
  Text Next() {
    size_t end = 0;
    for (int depth = 0; end < rest_.size(); ++end) {
      const char c = rest_[end];
      if (c == '"') {
        for (++end; end < rest_.size() && rest_[end] != '"'; ++end) end += rest_[end] == '\\' ? 1 : 0;
      } else if (c == '{' || c == '[') {
        ++depth;
      } else if (c == '}' || c == ']') {
        --depth;
      } else if (depth <= 0 && (c == ',' || c == ':')) {
        break;
      }
    }
    const Text item = rest_.substr(0, end);
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
    return Trimmed(item);
  }

 private:
  Text rest_;
};

std::vector<Text> Elements(Text array) {
  std::vector<Text> elements;
  Items items(array);
  for (Text item = items.Next(); !item.empty(); item = items.Next()) elements.push_back(item);
  return elements;
}

// Not find(), which calls memchr: most strings are too short for that call to pay.
bool HasEscape(Text string) { return std::ranges::count(string, '\\') > 0; }

std::string Unquoted(Text string) {
  if (!HasEscape(string)) return std::string(string.substr(1, string.size() - 2));
  return nlohmann::json::parse(string).get<std::string>();
}

// Whether the JSON string `string`, with its quotes and escapes, has the value `text`.
bool JsonStringEquals(Text string, Text text) {
  return HasEscape(string) ? Unquoted(string) == text : string.substr(1, string.size() - 2) == text;
}

// If a key is repeated, the last value counts, as in jsonb.
std::optional<Text> Member(Text object, Text key) {
  std::optional<Text> found;
  Items items(IsObject(object) ? object : "");
  for (Text name = items.Next(); !name.empty(); name = items.Next()) {
    const Text value = items.Next();
    if (JsonStringEquals(name, key)) found = value;
  }
  return found;
}

// In jsonb's order: shorter keys first.
std::map<std::pair<size_t, std::string>, Text> Members(Text object) {
  std::map<std::pair<size_t, std::string>, Text> members;
  Items items(object);
  for (Text name = items.Next(); !name.empty(); name = items.Next()) {
    const Text value = items.Next();
    const std::string key = Unquoted(name);
    members[{key.size(), key}] = value;
  }
  return members;
}

// As in jsonb, a scalar acts as an array with that one element.
std::optional<Text> Element(Text value, int64_t index) {
  const std::vector<Text> elements =
      IsArray(value) ? Elements(value) : std::vector<Text>(IsObject(value) ? 0 : 1, value);
  if (index < 0) index += std::ssize(elements);
  return index >= 0 && index < std::ssize(elements) ? std::optional(elements[index]) : std::nullopt;
}

// Follows one element of a #> path: a key of an object, or an index into an array.
std::optional<Text> Step(Text value, Text step) {
  if (!IsArray(value)) return Member(value, step);
  const std::string digits(step);
  char* end = nullptr;
  const int64_t index = std::strtoll(digits.c_str(), &end, 10);
  return end == digits.c_str() || *end != 0 ? std::nullopt : Element(value, index);
}

void CheckDepth(int depth) {
  if (depth > kMaxDepth)
    throw Error(sqlstate::kProgramLimitExceeded, "a jsonb value is nested too deeply for the engine", {},
                "SET firn.enable_pushdown = off.");
}

// The text that jsonb's output function would give, however another engine wrote the value. With `as_key` the result is
// for comparing and grouping, and equal numbers such as 1.0 and 1 get the same text.
std::string Canonical(Text value, bool as_key, int depth = 0) {
  CheckDepth(depth);
  std::vector<std::string> parts;
  if (IsObject(value)) {
    for (const auto& [key, member] : Members(value))
      parts.push_back(nlohmann::json(key.second).dump() + ": " + Canonical(member, as_key, depth + 1));
    return "{" + Join(parts, ", ") + "}";
  }
  if (IsArray(value)) {
    for (const Text element : Elements(value)) parts.push_back(Canonical(element, as_key, depth + 1));
    return "[" + Join(parts, ", ") + "]";
  }
  if (value.starts_with('"')) return nlohmann::json(Unquoted(value)).dump();
  if (!IsNumber(value) || (!as_key && value.find_first_of("eE-") == Text::npos)) return std::string(value);
  const Numeric number = Numeric::Parse(value).value();
  return as_key ? "#" + Hex(number.Key()) : number.Text();
}

bool ScalarsEqual(Text a, Text b) {
  if (a == b) return true;
  // Only numbers, and strings with escapes, have several spellings.
  const bool may_be_spelt_apart = (IsNumber(a) && IsNumber(b) &&
                                   (a.find_first_of(".eE-") != Text::npos || b.find_first_of(".eE-") != Text::npos)) ||
                                  (a.starts_with('"') && b.starts_with('"') && (HasEscape(a) || HasEscape(b)));
  return may_be_spelt_apart && Canonical(a, true) == Canonical(b, true);
}

// The right side of @>, taken apart once for all rows.
class Contained {
 public:
  explicit Contained(Text part, int depth = 0) : text_(part) {
    CheckDepth(depth);
    if (IsArray(part)) {
      for (const Text element : Elements(part)) parts_.emplace_back("", Contained(element, depth + 1));
    } else if (IsObject(part)) {
      for (const auto& [key, member] : Members(part)) parts_.emplace_back(key.second, Contained(member, depth + 1));
    }
  }

  // Only at the top does an array contain a bare scalar.
  bool IsInTop(Text whole) const {
    if (LacksSomeScalar(whole) && whole.find('\\') == Text::npos) return false;
    return IsScalar(text_) && IsArray(whole) ? IsInElementOf(whole) : IsIn(whole);
  }

 private:
  static bool IsScalar(Text value) { return !IsObject(value) && !IsArray(value); }

  // To search the text is much quicker than to take it apart. Without escapes, a scalar that is no number has one
  // spelling.
  bool LacksSomeScalar(Text whole) const {
    if (!IsScalar(text_))
      return std::ranges::any_of(parts_, [&](const auto& part) { return part.second.LacksSomeScalar(whole); });
    return !IsNumber(text_) && !HasEscape(text_) &&
           memmem(whole.data(), whole.size(), text_.data(), text_.size()) == nullptr;
  }

  bool IsIn(Text whole) const {
    if (IsScalar(text_) || IsScalar(whole)) return IsScalar(text_) && IsScalar(whole) && ScalarsEqual(whole, text_);
    return IsObject(whole) == IsObject(text_) && std::ranges::all_of(parts_, [&](const auto& part) {
             if (IsArray(whole)) return part.second.IsInElementOf(whole);
             const std::optional<Text> member = Member(whole, part.first);
             return member && part.second.IsIn(*member);
           });
  }

  bool IsInElementOf(Text array) const {
    Items items(array);
    for (Text item = items.Next(); !item.empty(); item = items.Next()) {
      if (IsIn(item)) return true;
    }
    return false;
  }

  Text text_;
  std::vector<std::pair<std::string, Contained>> parts_;  // An element has no key.
};

bool Contains(Text whole, Text part) {
  constexpr size_t kLongestKept = 4096;
  thread_local std::string last_text;
  thread_local std::optional<Contained> last;
  if (part.size() > kLongestKept) return Contained(part).IsInTop(whole);
  if (!last || last_text != part) {
    last.reset();
    last_text = part;
    last.emplace(last_text);
  }
  return last->IsInTop(whole);
}

// What ->> makes of a value.
std::optional<std::string> AsText(Text value) {
  if (std::ranges::all_of(value, [](char c) { return c >= '0' && c <= '9'; })) return std::string(value);
  if (value == "null") return std::nullopt;
  return value.starts_with('"') ? Unquoted(value) : Canonical(value, false);
}

std::vector<Text> ElementsOfArray(Text value) {
  if (IsArray(value)) return Elements(value);
  throw Error(sqlstate::kInvalidParameterValue,
              std::string("cannot extract elements from ") + (IsObject(value) ? "an object" : "a scalar"));
}

bool Exists(Text value, Text key) {
  if (IsObject(value)) return Member(value, key).has_value();
  return std::ranges::any_of(IsArray(value) ? Elements(value) : std::vector{value},
                             [&](Text element) { return element.starts_with('"') && JsonStringEquals(element, key); });
}

Text TypeOf(Text value) {
  if (IsObject(value)) return "object";
  if (IsArray(value)) return "array";
  if (IsNumber(value)) return "number";
  if (value.starts_with('"')) return "string";
  if (value == "null") return "null";
  return "boolean";
}

}  // namespace

void AddJsonb(Registry& registry) {
  registry.Add("pg_jsonb_member", [](Text value, Text key) { return Member(Trimmed(value), key); });
  registry.Add("pg_jsonb_element", [](Text value, int32_t index) { return Element(Trimmed(value), index); });
  registry.Add("pg_jsonb_step", [](Text value, Text step) { return Step(Trimmed(value), step); });
  registry.Add("pg_jsonb_unquote", [](Text value) { return AsText(Trimmed(value)); });
  registry.Add("pg_jsonb_text", [](Text value) { return Canonical(Trimmed(value), false); });
  registry.Add("pg_jsonb_key", [](Text value) { return Canonical(Trimmed(value), true); });
  registry.Add("pg_jsonb_contains", [](Text whole, Text part) { return Contains(Trimmed(whole), Trimmed(part)); });
  registry.AddFallible("pg_jsonb_elements", [](Text value) { return ElementsOfArray(Trimmed(value)); });
  registry.AddFallible("pg_jsonb_element_texts", [](Text value) {
    std::vector<std::optional<std::string>> texts;
    for (const Text element : ElementsOfArray(Trimmed(value))) texts.push_back(AsText(element));
    return texts;
  });
  registry.Add("pg_jsonb_exists", [](Text value, Text key) { return Exists(Trimmed(value), key); });
  registry.Add("pg_jsonb_typeof", [](Text value) { return TypeOf(Trimmed(value)); });
}

}  // namespace firn::engine
