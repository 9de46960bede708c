#include "postgres/files/convert.h"

#include <algorithm>
#include <format>

#include "common/json.h"
#include "common/text.h"
#include "postgres/files/json_reader.h"
#include "postgres/files/spellings.h"

namespace firn {
namespace {

using Kind = TargetType::Kind;

// A converted value, quoted for its place in the literal of an array, a composite or a range.
std::string QuotedItem(const Cell& cell, const TargetType& target, const Convention& convention) {
  std::string item = "\"";
  for (const char c : Convert(cell, target, convention)) {
    if (c == '"' || c == '\\') item += '\\';
    item += c;
  }
  return item + '"';
}

std::string ArrayFromJson(std::string_view json, const TargetType& target, const Convention& convention) {
  Pg(check_stack_depth);
  const TargetType& element = target.members[0];
  // An inner JSON array is a further dimension, unless the element type can hold it as one value.
  const bool has_dimensions = element.kind != Kind::kJson && element.kind != Kind::kArray;
  std::vector<std::string> parts;
  for (JsonItems items(json); !items.empty();) {
    const Cell cell = items.Take();
    if (has_dimensions && cell.kind == Cell::Kind::kNested && cell.text[0] == '[') {
      parts.push_back(ArrayFromJson(cell.text, target, convention));
    } else {
      parts.push_back(cell.kind == Cell::Kind::kNull ? "NULL" : QuotedItem(cell, element, convention));
    }
  }
  return "{" + Join(parts, {&element.delimiter, 1}) + "}";
}

std::string RowFromJson(std::string_view json, const TargetType& target, const Convention& convention) {
  const std::vector<TargetType>& members = target.members;
  std::vector<std::string> parts(members.size());
  for (JsonItems items(json); !items.empty();) {
    const std::string key = items.Take().text;
    const Cell cell = items.Take();
    if (cell.kind == Cell::Kind::kNull) continue;
    auto member = std::ranges::find(members, key, &TargetType::name);
    if (member == members.end()) {
      member = std::ranges::find(members, NormalizedName(key),
                                 [](const TargetType& other) { return NormalizedName(other.name); });
    }
    if (member == members.end() || !parts[member - members.begin()].empty()) {
      throw Error(sqlstate::kInvalidText,
                  std::format("type {} has no member for the key {}", TypeNameOf(target.base_type), Quoted(key)), {},
                  "Add one to the type, or load the value into a jsonb column.");
    }
    parts[member - members.begin()] = QuotedItem(cell, *member, convention);
  }
  return "(" + Join(parts, ",") + ")";
}

std::string FromJson(const std::string& json, const TargetType& target, const Convention& convention) {
  if (target.kind == Kind::kInterval && json.starts_with(R"({"months":)")) {  // The struct that we write to Parquet.
    const auto parts = nlohmann::json::parse(json);
    const auto part = [&](const char* unit) { return parts.value(unit, nlohmann::json()).dump(); };
    const auto with_sign = [](const std::string& count) { return count.starts_with('-') ? count : "+" + count; };
    return ConvertInterval(std::format("{} mons {} days {} us", with_sign(part("months")), with_sign(part("days")),
                                       with_sign(part("microseconds"))),
                           target, convention);
  }
  if (target.kind == Kind::kArray && json[0] == '[') return ArrayFromJson(json, target, convention);
  if (target.kind == Kind::kRow && json[0] == '{') return RowFromJson(json, target, convention);
  if (target.kind == Kind::kJson || target.kind == Kind::kText || target.kind == Kind::kOther) return json;
  throw Error(sqlstate::kInvalidText,
              std::format("type {} cannot hold a JSON {}", TypeNameOf(target.base_type, target.typmod),
                          json[0] == '[' ? "array" : "object"),
              {}, "Load it into a jsonb column.");
}

// Takes and unquotes the text up to the first of `ends` outside quotes. Returns nothing if none of them comes.
std::optional<Cell> TakeItem(std::string_view& rest, std::string_view ends) {
  Cell cell{Cell::Kind::kText};
  for (bool in_quotes = false; !rest.empty(); rest.remove_prefix(1)) {
    if (!in_quotes && ends.find(rest[0]) != std::string_view::npos) return cell;
    if ((rest[0] == '\\' && rest.size() > 1) || (in_quotes && rest.starts_with("\"\""))) {
      rest.remove_prefix(1);
    } else if (rest[0] == '"') {
      in_quotes = !in_quotes;
      continue;
    }
    cell.text += rest[0];
  }
  return std::nullopt;
}

// Converts each item in the literal of an array, a composite or a range. array_in and its kin cannot do the splitting,
// since they hand each item straight to its input function. A malformed literal is left for them to report.
std::string FromLiteral(std::string_view text, const TargetType& target, const Convention& convention) {
  const bool is_array = target.kind == Kind::kArray;
  std::string_view ends = "]),";
  if (is_array) ends = "{},";
  if (target.kind == Kind::kRow) ends = "),";
  const size_t start = text.find_first_of(is_array ? "{" : "([");
  if (start == std::string_view::npos) return std::string(text);
  std::string literal(text.substr(0, start + 1));
  std::string_view rest = text.substr(start + 1);
  for (size_t i = 0; !rest.empty();) {
    const std::string_view before = rest;
    const std::optional<Cell> cell = TakeItem(rest, ends);
    if (!cell || i == target.members.size()) return std::string(text);
    const std::string_view raw = before.substr(0, before.size() - rest.size());
    const bool is_kept = Trimmed(raw).empty() || !target.members[i].MayRoundOrGuess() ||
                         (is_array && AsciiLower(Trimmed(raw)) == "null");
    literal += is_kept ? std::string(raw) : QuotedItem(*cell, target.members[i], convention);
    literal += rest[0];
    rest.remove_prefix(1);
    if (!is_array) ++i;  // An array has one member type for all its items.
  }
  return literal;
}

// The bounds are numbers or times, which contain no brackets, so each closing bracket ends a range.
std::string FromMultirange(std::string_view text, const TargetType& target, const Convention& convention) {
  std::string literal;
  for (size_t end = text.find_first_of("])"); end != std::string_view::npos; end = text.find_first_of("])")) {
    literal += FromLiteral(text.substr(0, end + 1), target.members[0], convention);
    text.remove_prefix(end + 1);
  }
  return literal.append(text);
}

}  // namespace

std::optional<Datum> TryInput(PGFunction input, std::string_view text, int32 typmod) {
  ErrorSaveContext errors{T_ErrorSaveContext};
  Datum value = 0;
  const bool is_valid =
      Pg(DirectInputFunctionCallSafe, input, ToServerText(text), InvalidOid, typmod, AsNode(&errors), &value);
  return is_valid ? std::optional(value) : std::nullopt;
}

std::string Convert(const Cell& cell, const TargetType& target, const Convention& convention) {
  if (cell.text.find('\0') != std::string::npos) {
    throw Error(sqlstate::kCharacterNotInRepertoire, "PostgreSQL cannot hold the zero byte", {},
                "Remove it from the file.");
  }
  if (cell.kind == Cell::Kind::kNested) return FromJson(cell.text, target, convention);
  const std::string_view text = Trimmed(cell.text);
  // A number in JSON or Parquet has a decimal point, whatever the convention for the column's strings is.
  const bool is_typed_number = cell.kind == Cell::Kind::kNumber;
  switch (target.kind) {
    case Kind::kJson:
      if (cell.kind != Cell::Kind::kString || convention.has_json_in_strings) return cell.text;
      return nlohmann::json(cell.text).dump();
    case Kind::kNumber:
      return is_typed_number ? ConvertNumber(WithExponentSign(text), target, '.')
                             : ConvertNumber(text, target, convention.decimal);
    case Kind::kMoney:
      return is_typed_number ? ConvertMoney(WithExponentSign(text), target, '.')
                             : ConvertMoney(text, target, convention.decimal);
    case Kind::kInterval: {
      Convention own = convention;
      if (is_typed_number) own.decimal = '.';
      return ConvertInterval(text, target, own);
    }
    case Kind::kDate:
      return ConvertDate(text, target, convention);
    case Kind::kTime:
      return ConvertTime(text, target, convention);
    default:
      if (!target.MayRoundOrGuess()) return cell.text;
      if (target.kind == Kind::kMultirange) return FromMultirange(text, target, convention);
      return FromLiteral(text, target, convention);
  }
}

}  // namespace firn
