#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace firn::iceberg {

// The JSON of a metadata.json. Nearly all of it is history, the lists "snapshots" and "snapshot-log", to which a commit
// only appends. Copying and printing those lists would make each commit slower than the last. So a document that a
// commit made keeps its history as text, shared with earlier versions, and parses it only on demand. May be shared
// between threads.
class Document {
 public:
  Document() = default;
  explicit Document(nlohmann::json whole);

  // The whole document. This parses the history if it is still text.
  const nlohmann::json& operator*() const;
  const nlohmann::json* operator->() const { return &**this; }

  // For reading members other than the history, which may be missing here. It never parses.
  const nlohmann::json& table_fields() const;
  // A copy whose history is empty.
  nlohmann::json WithoutHistory() const;
  // The document `next`, with this document's history put before its own.
  Document FollowedBy(const nlohmann::json& next) const;

  std::string Text() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace firn::iceberg
