#pragma once

#include <future>

#include "engine/duck/input_scan.h"
#include "engine/job.h"
#include "engine/server/channel.h"

namespace firn::engine {

// Receives a query's inputs. Small ones have all come when the constructor returns, so that DuckDB plans by their real
// sizes. The rest of large ones is received by another thread, while the query runs.
class InputReceiver {
 public:
  InputReceiver(Job& job, Channel& channel, protocol::QueryRequest& request);
  InputReceiver(const InputReceiver&) = delete;
  InputReceiver& operator=(const InputReceiver&) = delete;
  // Stops receiving for good, unless all has come.
  ~InputReceiver();

  const std::vector<std::shared_ptr<InputRows>>& inputs() const { return inputs_; }

  // Waits until all has come, so that the next frame is no input's. Throws if that has failed.
  void Finish() const;

 private:
  void ReceiveUpTo(uint64_t rows);

  Channel& channel_;
  std::vector<std::shared_ptr<InputRows>> inputs_;
  size_t current_ = 0;
  std::shared_future<void> rest_;
};

}  // namespace firn::engine
