#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace firn::iceberg {

// The JSON of a metadata.json. Its history, the snapshots and their log, is nearly all of it, and a commit only adds to
// that. So a commit's document keeps it as text, which is parsed if somebody asks. May be shared between threads.
class Document {
 public:
  Document() = default;
  explicit Document(nlohmann::json whole);

  const nlohmann::json& operator*() const;
  const nlohmann::json* operator->() const { return &**this; }

  // Has all members but perhaps the history.
  const nlohmann::json& head() const;
  // A copy whose history is empty.
  nlohmann::json WithoutHistory() const;
  // `next`, with this one's history before its own.
  Document FollowedBy(const nlohmann::json& next) const;

  std::string Text() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace firn::iceberg
