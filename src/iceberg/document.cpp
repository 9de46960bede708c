#include "iceberg/document.h"

#include <array>
#include <mutex>
#include <optional>
#include <vector>

#include "common/json.h"

namespace firn::iceberg {
namespace {

constexpr std::array<const char*, 2> kHistoryLists = {"snapshots", "snapshot-log"};

constexpr size_t kPieceBytes = 16 << 10;

// The JSON text of one history list, without its brackets, in pieces that successive versions share.
using Pieces = std::vector<std::shared_ptr<const std::string>>;
using HistoryText = std::array<Pieces, kHistoryLists.size()>;

nlohmann::json TableFieldsOf(const nlohmann::json& whole) {
  nlohmann::json fields = nlohmann::json::object();
  for (const auto& [name, value] : whole.items()) {
    if (name != kHistoryLists[0] && name != kHistoryLists[1]) fields[name] = value;
  }
  return fields;
}

void AppendHistory(const nlohmann::json& whole, HistoryText& history) {
  for (size_t i = 0; i < history.size(); ++i) {
    if (!whole.contains(kHistoryLists.at(i))) continue;
    Pieces& pieces = history.at(i);
    for (const nlohmann::json& entry : whole[kHistoryLists.at(i)]) {
      std::string text = (pieces.empty() ? "" : ",") + entry.dump();
      if (!pieces.empty() && pieces.back()->size() < kPieceBytes) {
        text.insert(0, *pieces.back());
        pieces.pop_back();
      }
      pieces.push_back(std::make_shared<const std::string>(std::move(text)));
    }
  }
}

}  // namespace

struct Document::State {
  explicit State(nlohmann::json given, std::optional<HistoryText> history = {})
      : given(std::move(given)), history(std::move(history)) {}

  const nlohmann::json given;  // The whole document, less the history if `history` is set.
  const std::optional<HistoryText> history;
  std::mutex mutex;
  std::optional<nlohmann::json> parsed;
};

Document::Document(nlohmann::json whole) : state_(std::make_shared<State>(std::move(whole))) {}

const nlohmann::json& Document::operator*() const {
  if (!state_->history) return state_->given;
  const std::lock_guard lock(state_->mutex);
  if (!state_->parsed) state_->parsed.emplace(nlohmann::json::parse(Text()));
  return *state_->parsed;
}

const nlohmann::json& Document::table_fields() const { return state_->given; }

nlohmann::json Document::WithoutHistory() const {
  nlohmann::json copy = TableFieldsOf(table_fields());
  for (const char* list : kHistoryLists) copy[list] = nlohmann::json::array();
  return copy;
}

Document Document::FollowedBy(const nlohmann::json& next) const {
  HistoryText history = state_->history.value_or(HistoryText{});
  AppendHistory(table_fields(), history);
  AppendHistory(next, history);
  Document result;
  result.state_ = std::make_shared<State>(TableFieldsOf(next), std::move(history));
  return result;
}

std::string Document::Text() const {
  std::string text = table_fields().dump();
  if (!state_->history) return text;
  text.pop_back();                           // The closing brace.
  size_t bytes = text.size() + kPieceBytes;  // With room for the lists' names and the checksum line.
  for (const Pieces& pieces : *state_->history) {
    for (const auto& piece : pieces) bytes += piece->size();
  }
  text.reserve(bytes);
  for (size_t i = 0; i < kHistoryLists.size(); ++i) {
    text.append(",\"").append(kHistoryLists.at(i)).append("\":[");
    for (const auto& piece : state_->history->at(i)) text += *piece;
    text += ']';
  }
  text += '}';
  return text;
}

}  // namespace firn::iceberg
