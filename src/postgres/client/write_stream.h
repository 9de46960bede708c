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
  explicit WriteStream(const protocol::ExportRequest& request);

  // Append rows here, and call SendIfFull after each.
  protocol::Batch& batch() { return batch_; }
  void SendIfFull();
  // The files, once they are durable.
  std::vector<iceberg::DataFile> Finish() { return Finish<protocol::WriteRequest::Reply>().files; }

  template <class Reply>
  Reply Finish() {
    if (batch_.rows > 0) Send();
    call_.SendEnd();
    return call_.Finish<Reply>();
  }

 private:
  void Send();

  EngineCall call_;
  protocol::Batch batch_;
};

}  // namespace firn
