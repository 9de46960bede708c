#include <nlohmann/json.hpp>
#include <unordered_map>

#include "common/text.h"
#include "postgres/files/record_reader.h"

namespace firn {
namespace {

using nlohmann::json;

// Follows JSON text, to find where a value ends. Values are kept as text, so that numbers keep every digit.
struct Nesting {
  void Step(char c) {
    if (in_string) {
      in_string = std::exchange(is_escaped, !is_escaped && c == '\\') || c != '"';
    } else {
      in_string = c == '"';
      depth += (c == '{' || c == '[' ? 1 : 0) - (c == '}' || c == ']' ? 1 : 0);
    }
  }
  bool IsOutside() const { return depth == 0 && !in_string; }

  int64_t depth = 0;
  bool in_string = false;
  bool is_escaped = false;
};

// Takes the text up to the next colon or comma of valid members.
std::string_view TakeItem(std::string_view& members) {
  size_t length = 0;
  for (Nesting nesting; length < members.size(); nesting.Step(members[length++])) {
    if (nesting.IsOutside() && (members[length] == ':' || members[length] == ',')) break;
  }
  const std::string_view item = members.substr(0, length);
  members.remove_prefix(std::min(length + 1, members.size()));
  return Trimmed(item);
}

Cell ToCell(std::string_view value) {
  using enum Cell::Kind;
  if (value[0] == '"') {
    const bool is_plain = value.find('\\') == std::string_view::npos;
    return {kString, is_plain ? std::string(value.substr(1, value.size() - 2)) : json::parse(value).get<std::string>()};
  }
  const bool is_nested = value[0] == '{' || value[0] == '[';
  return {is_nested                            ? kNested
          : value == "null"                    ? kNull
          : value[0] == 't' || value[0] == 'f' ? kBoolean
                                               : kNumber,
          std::string(value)};
}

class JsonReader : public RecordReader {
 public:
  JsonReader(const std::string& url, const FileOptions& options, Notes& notes) : lines_(url, options.encoding, notes) {}

  bool Next(std::vector<Cell>& cells) override {
    if (!FindObject()) return false;
    const std::string object = TakeObject();
    cells.assign(names.size(), {});
    std::vector<bool> is_set(names.size());
    for (std::string_view members = Trimmed({object.data() + 1, object.size() - 2}); !members.empty();) {
      const auto [entry, is_new] = columns_.try_emplace(ToCell(TakeItem(members)).text, names.size());
      if (is_new) names.push_back(entry->first);
      cells.resize(names.size());
      is_set.resize(names.size());
      if (is_set[entry->second]) Refuse("The key " + Quoted(entry->first) + " comes twice.");
      is_set[entry->second] = true;
      cells[entry->second] = ToCell(TakeItem(members));
    }
    return true;
  }

 private:
  [[noreturn]] void Refuse(const std::string& detail) const {
    throw Error(sqlstate::kBadCopyFormat, "invalid JSON record at " + Place(lines_.url(), line), detail,
                "The file must hold JSON objects, one a line or in one array.");
  }

  bool HasText() {
    if (rest_.empty() && lines_.Next(current_)) rest_ = current_.text;
    return !rest_.empty();
  }

  bool FindObject() {
    for (; HasText(); rest_.remove_prefix(1)) {
      line = current_.number;
      const char c = rest_[0];
      if (c == '{') return true;
      if (c == (in_array_ ? ']' : '[')) {
        in_array_ = !in_array_;
      } else if (c != ',' && !Trimmed(rest_.substr(0, 1)).empty()) {
        Refuse("It starts with " + Quoted(Trimmed(Utf8Prefix(rest_, 20))) + ".");
      }
    }
    if (in_array_) Refuse("The file ends inside its array.");
    return false;
  }

  std::string TakeObject() {
    std::string object;
    for (Nesting nesting; HasText() && (object.empty() || !nesting.IsOutside()); rest_.remove_prefix(1)) {
      nesting.Step(rest_[0]);
      object += rest_[0];
      if (object.size() > MaxAllocSize / 4) Refuse("It does not end.");
    }
    if (!json::accept(object)) Refuse("It is not well formed: " + std::string(Trimmed(Utf8Prefix(object, 100))));
    return object;
  }

  LineReader lines_;
  Line current_;
  std::string_view rest_;
  bool in_array_ = false;
  std::unordered_map<std::string, size_t> columns_;
};

}  // namespace

std::unique_ptr<RecordReader> ReadJson(const std::string& url, const FileOptions& options, Notes& notes) {
  return std::make_unique<JsonReader>(url, options, notes);
}

}  // namespace firn
