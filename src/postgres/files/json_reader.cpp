#include <unordered_map>

#include "common/json.h"
#include "common/text.h"
#include "postgres/files/json_text.h"

namespace firn {
namespace {

using nlohmann::json;

class JsonReader : public RecordReader {
 public:
  JsonReader(const std::string& url, const FileOptions& options, Notes& notes) : lines_(url, options.encoding, notes) {}

  bool Next(std::vector<Cell>& cells) override {
    if (!FindObject()) return false;
    const std::string object = TakeObject();
    cells.assign(names.size(), {});
    std::vector<bool> is_set(names.size());
    for (JsonItems members(object); !members.empty();) {
      const auto [entry, is_new] = columns_.try_emplace(members.Take().text, names.size());
      if (is_new) names.push_back(entry->first);
      cells.resize(names.size());
      is_set.resize(names.size());
      if (is_set[entry->second]) Refuse("The key " + Quoted(entry->first) + " comes twice.");
      is_set[entry->second] = true;
      cells[entry->second] = members.Take();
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
    for (JsonNesting nesting; HasText() && (object.empty() || !nesting.IsOutside()); rest_.remove_prefix(1)) {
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
