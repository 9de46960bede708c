#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>

#include "engine/duck/query.h"
#include "engine/write/table_writer.h"
#include "protocol/frame.h"
#include "protocol/messages.h"

namespace firn::engine {

// Writes a backend's stream of batches. A thread of its own does the encoding, behind a short queue, so that
// the backend goes on making rows while a row group is compressed.
class StreamWriter {
 public:
  StreamWriter(Job& job, const protocol::WriteRequest& request);
  StreamWriter(const StreamWriter&) = delete;
  StreamWriter& operator=(const StreamWriter&) = delete;
  ~StreamWriter();

  // Waits while the queue is full. Throws what the encoding thread threw.
  void Add(protocol::Frame batch);
  protocol::WriteRequest::Reply Finish();

 private:
  void Encode();
  void Close();

  Job& job_;
  const protocol::WriteRequest& request_;
  iceberg::SharedMetadata table_;
  protocol::RowOrder order_;
  TableWriter writer_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<protocol::Frame> queue_;
  size_t queued_bytes_ = 0;
  bool closed_ = false;
  std::future<void> encoder_;  // Last, so that the thread ends before the rest is destroyed.
};

// Writes the result of `query` to files, in place of rows from the backend.
std::vector<iceberg::DataFile> WriteResult(Job& job, const protocol::WriteRequest& request, Query query);

}  // namespace firn::engine
