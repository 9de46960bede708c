#pragma once

#include <vector>

#include "postgres/client/engine_call.h"

namespace firn {

// Sends rows to the engine to be written, a batch at a time.
class WriteStream {
 public:
  static constexpr size_t kBatchRows = 8192;
  static constexpr size_t kBatchBytes = 1 << 20;

  explicit WriteStream(const protocol::WriteRequest& request);

  // Append rows here, and call SendIfFull after each.
  protocol::Batch& batch() { return batch_; }
  void SendIfFull();
  // The files, once they are durable.
  std::vector<iceberg::DataFile> Finish();

 private:
  void Send();

  EngineCall call_;
  protocol::Batch batch_;
};

}  // namespace firn
