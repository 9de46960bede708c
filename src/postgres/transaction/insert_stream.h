#pragma once

// The rows of one large insert into one table, on their way to data files.
//
// They normally stream to the engine, which writes them while the backend makes more. But each such stream takes a
// descriptor, and buffers on both sides. So only a few are open at once: the rows of any further table are held in the
// backend (held_rows.h), and sent when the statement ends.

#include <optional>

#include "postgres/client/write_stream.h"
#include "postgres/transaction/held_rows.h"

namespace firn {

class InsertStream {
 public:
  InsertStream(protocol::WriteRequest request, protocol::Batch first_rows);
  InsertStream(const InsertStream&) = delete;
  InsertStream& operator=(const InsertStream&) = delete;
  ~InsertStream();

  // Whether a new stream would go to the engine at once.
  static bool HasRoom();
  bool is_open() const { return open_.has_value(); }

  // `add_row` appends to the batch that it is given. Call SendIfFull after each.
  void Append(const auto& add_row) { open_ ? add_row(open_->batch()) : held_->Append(add_row); }
  void SendIfFull();
  // The files, once they are durable.
  std::vector<iceberg::DataFile> Finish();

 private:
  const protocol::WriteRequest request_;
  std::optional<WriteStream> open_;
  std::optional<HeldRows> held_;
};

}  // namespace firn
