#pragma once

// The engine's side of protocol::Call.

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "protocol/messages.h"

namespace duckdb {
class ClientContext;
class ExtensionLoader;
}  // namespace duckdb

namespace firn::engine {

// The results that one query has got from its backend, so that it asks once for each distinct argument. When they
// outgrow their budget, it forgets them. May be shared between threads.
class BackendCalls {
 public:
  // Sends a Call, and waits for the answer.
  using Ask = std::function<protocol::Batch(const protocol::Call&)>;

  BackendCalls(std::vector<iceberg::Type> result_types, size_t budget_bytes, Ask ask);

  const iceberg::Type& ResultType(int32_t expression) const { return result_types_.at(expression); }

  // A result for each row of the call's arguments.
  protocol::Column Results(duckdb::ClientContext& context, const protocol::Call& call);

  // A query may end while a call is unanswered. This waits until the connection is quiet.
  void Finish();

 private:
  struct KeyHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };
  struct Known {
    boost::unordered_flat_map<std::string, uint32_t, KeyHash, std::equal_to<>> places;  // In `results`.
    protocol::Column results;
  };

  std::optional<protocol::Column> KnownResults(const protocol::Call& call) const;
  void Learn(duckdb::ClientContext& context, const protocol::Call& call);
  protocol::Batch Exchange(duckdb::ClientContext& context, protocol::Call call);
  void Forget();

  const std::vector<iceberg::Type> result_types_;
  const size_t budget_bytes_;
  const Ask ask_;

  std::timed_mutex turn_;    // To ask the backend, and to change anything below.
  std::shared_mutex mutex_;  // For `known_`. Whoever has the turn may read without it.
  std::vector<Known> known_;
  size_t known_bytes_ = 0;
  std::future<protocol::Batch> answer_;
};

// The function `backend_call` uses what SetBackendCalls gave to its connection.
void RegisterBackendCall(duckdb::ExtensionLoader& loader);
void SetBackendCalls(duckdb::ClientContext& context, BackendCalls* calls);

}  // namespace firn::engine
