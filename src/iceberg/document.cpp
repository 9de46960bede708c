#include "iceberg/document.h"

#include <array>
#include <format>
#include <mutex>
#include <optional>
#include <ranges>

#include "common/json.h"

namespace firn::iceberg {

using nlohmann::json;

// Consecutive entries of one history list. In their text, a comma comes before each.
struct HistoryPiece {
  struct Entry {
    int64_t snapshot_id;
    int64_t sequence;
    int64_t timestamp_ms;
    size_t offset;
    size_t length;
  };

  void Add(const json& entry) {
    const auto number = [&](const char* name) {
      return entry.contains(name) && entry[name].is_number() ? entry[name].get<int64_t>() : 0;
    };
    const std::string added = "," + entry.dump();
    entries.push_back({number("snapshot-id"), number("sequence-number"), number("timestamp-ms"),
                       printed.text.size() + 1, added.size() - 1});
    printed.Append(added);
  }

  std::string_view TextOf(const Entry& entry) const {
    return std::string_view(printed.text).substr(entry.offset, entry.length);
  }

  SummedText printed;
  std::vector<Entry> entries;
};

namespace {

constexpr std::array<const char*, 2> kHistoryLists = {"snapshots", "snapshot-log"};

constexpr size_t kPieceBytes = 16 << 10;

// Successive versions share all pieces but the last.
using Pieces = std::vector<std::shared_ptr<const HistoryPiece>>;
using HistoryText = std::array<Pieces, kHistoryLists.size()>;

json TableFieldsOf(const json& whole) {
  json fields = json::object();
  for (const auto& [name, value] : whole.items()) {
    if (name != kHistoryLists[0] && name != kHistoryLists[1]) fields[name] = value;
  }
  return fields;
}

void AppendHistory(const json& whole, HistoryText& history) {
  for (size_t i = 0; i < history.size(); ++i) {
    if (!whole.contains(kHistoryLists.at(i))) continue;
    Pieces& pieces = history.at(i);
    std::shared_ptr<HistoryPiece> last;  // Ours alone, so it may be changed.
    for (const json& entry : whole[kHistoryLists.at(i)]) {
      if (pieces.empty() || pieces.back()->printed.text.size() >= kPieceBytes) {
        pieces.push_back(last = std::make_shared<HistoryPiece>());
      } else if (!last) {
        pieces.back() = last = std::make_shared<HistoryPiece>(*pieces.back());
      }
      last->Add(entry);
    }
  }
}

json SnapshotIn(const json& document, int64_t id) {
  if (!document.contains("snapshots")) return nullptr;
  for (const json& entry : document["snapshots"]) {
    if (entry.at("snapshot-id") == id) return entry;
  }
  return nullptr;
}

std::vector<HistoryEntry> EntriesOf(const Pieces& pieces) {
  std::vector<HistoryEntry> entries;
  for (const auto& piece : pieces) {
    for (const HistoryPiece::Entry& entry : piece->entries)
      entries.push_back({entry.snapshot_id, entry.sequence, entry.timestamp_ms, piece->TextOf(entry)});
  }
  return entries;
}

}  // namespace

struct Document::State {
  explicit State(json given) : given(std::move(given)) {}

  // The history as text, whichever form it was given in.
  const HistoryText& Printed(const Document& self) {
    if (history) return *history;
    const json& whole = *self;
    const std::lock_guard lock(mutex);
    if (!printed) {
      HistoryText text;
      AppendHistory(whole, text);
      printed = std::move(text);
    }
    return *printed;
  }

  const json given;  // The whole document, unless one of the next two is set.
  std::optional<HistoryText> history;
  std::function<json()> restore;

  std::mutex mutex;
  std::optional<json> parsed;
  std::optional<HistoryText> printed;
};

Document::Document(json whole) : state_(std::make_shared<State>(std::move(whole))) {}

Document::Document(json stored, std::function<json()> restore) : Document(std::move(stored)) {
  state_->restore = std::move(restore);
}

const json& Document::operator*() const {
  if (!state_->history && !state_->restore) return state_->given;
  const std::lock_guard lock(state_->mutex);
  if (!state_->parsed) state_->parsed.emplace(state_->restore ? state_->restore() : json::parse(Text().text));
  return *state_->parsed;
}

const json& Document::table_fields() const { return state_->given; }

json Document::FindSnapshot(int64_t id) const {
  if (!state_->history) {
    json entry = SnapshotIn(state_->given, id);
    return entry.is_null() && state_->restore ? SnapshotIn(**this, id) : entry;
  }
  for (const auto& piece : std::views::reverse(state_->history->at(0))) {
    const auto found = std::ranges::find(piece->entries, id, &HistoryPiece::Entry::snapshot_id);
    if (found != piece->entries.end()) return json::parse(piece->TextOf(*found));
  }
  return nullptr;
}

HistoryEntries Document::History() const {
  const HistoryText& history = state_->Printed(*this);
  return {EntriesOf(history[0]), EntriesOf(history[1])};
}

json Document::WithoutHistory() const {
  json copy = TableFieldsOf(table_fields());
  for (const char* list : kHistoryLists) copy[list] = json::array();
  return copy;
}

Document Document::FollowedBy(const json& next) const {
  Document result(TableFieldsOf(next));
  AppendHistory(next, result.state_->history.emplace(state_->Printed(*this)));
  return result;
}

SummedText Document::Text() const {
  SummedText result;
  if (!state_->history) {
    result.Append((**this).dump());
    return result;
  }
  std::string fields = table_fields().dump();
  fields.pop_back();                           // The closing brace.
  size_t bytes = fields.size() + kPieceBytes;  // With room for the lists' names and the checksum line.
  for (const Pieces& pieces : *state_->history) {
    for (const auto& piece : pieces) bytes += piece->printed.text.size();
  }
  result.text.reserve(bytes);
  result.Append(fields);
  for (size_t i = 0; i < kHistoryLists.size(); ++i) {
    result.Append(std::format(",\"{}\":[", kHistoryLists.at(i)));
    const Pieces& pieces = state_->history->at(i);
    if (!pieces.empty()) result.Append(std::string_view(pieces.front()->printed.text).substr(1));  // Without its comma.
    for (const auto& piece : pieces | std::views::drop(1)) result.Append(piece->printed);
    result.Append("]");
  }
  result.Append("}");
  return result;
}

}  // namespace firn::iceberg
