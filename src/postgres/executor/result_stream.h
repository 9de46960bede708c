#pragma once

// An unfinished scan keeps a connection to the engine, and a query there. A backend may have any number of open
// cursors, but only some hundred descriptors. So when too many streams are open, the one that was read longest ago
// receives the rest of its rows into a RowStore, and closes its connection.

#include <list>
#include <memory>
#include <optional>

#include "postgres/client/engine_call.h"
#include "postgres/executor/row_store.h"

namespace firn {

// The batches that follow the reply to a query.
class ResultStream {
 public:
  explicit ResultStream(std::unique_ptr<EngineCall> call);
  ResultStream(const ResultStream&) = delete;
  ResultStream& operator=(const ResultStream&) = delete;
  ~ResultStream() { Close(); }

  // False at the end.
  bool Receive(protocol::Batch& batch);

 private:
  void Drain();
  void Close();

  std::unique_ptr<EngineCall> call_;
  std::list<ResultStream*>::iterator place_;  // Among the open streams, while there is a call.
  RowStore drained_{std::nullopt};
  uint64_t position_ = 0;         // In `drained_`.
  std::optional<Error> failure_;  // What follows the drained rows.
};

}  // namespace firn
