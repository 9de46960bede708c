#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/metadata_text.h"

namespace firn::iceberg {

// An entry of "snapshots" or of "snapshot-log", as text, with the numbers by which it is looked for.
struct HistoryEntry {
  int64_t snapshot_id = 0;
  int64_t sequence = 0;  // 0 in the log.
  int64_t timestamp_ms = 0;
  std::string_view text;
};

// Both lists, oldest first. The texts last as long as the Document.
struct HistoryEntries {
  std::vector<HistoryEntry> snapshots;
  std::vector<HistoryEntry> log;
};

// The JSON of a metadata.json. Nearly all of it is history, the lists "snapshots" and "snapshot-log", to which a commit
// only appends. Copying and printing those lists would make each commit slower than the last. So a document that a
// commit made keeps its history as text, shared with earlier versions, and parses it only on demand. May be shared
// between threads.
class Document {
 public:
  Document() = default;
  explicit Document(nlohmann::json whole);
  // A file that has only part of its history (thinning.h). `restore` gives the whole, and is called on demand.
  Document(nlohmann::json stored, std::function<nlohmann::json()> restore);

  // The whole document. This parses the history if it is still text, and restores it if it is thinned.
  const nlohmann::json& operator*() const;
  const nlohmann::json* operator->() const { return &**this; }

  // For reading members other than the history, which may be missing here. It never parses.
  const nlohmann::json& table_fields() const;
  // That snapshot's entry, or null. It parses no other.
  nlohmann::json FindSnapshot(int64_t id) const;
  HistoryEntries History() const;
  // A copy whose history is empty.
  nlohmann::json WithoutHistory() const;
  // The document `next`, with this document's history put before its own.
  Document FollowedBy(const nlohmann::json& next) const;

  SummedText Text() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace firn::iceberg
