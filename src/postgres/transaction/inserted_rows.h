#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "postgres/table/layout.h"
#include "postgres/transaction/insert_stream.h"

namespace firn {

// The command and subtransaction that made a change, which decide who sees it, as a heap tuple's cmin and xmin do.
struct Author {
  CommandId command = InvalidCommandId;
  SubTransactionId subtransaction = InvalidSubTransactionId;

  static Author Now(CommandId command) { return {command, GetCurrentSubTransactionId()}; }
  bool operator==(const Author&) const = default;
};

// Where the rows that a transaction inserted into one table are. It says nothing about which of them are visible.
//
// Each row gets the next row number, which is its TID. The first few thousand stay unwritten in the backend, so that
// small inserts share a file. A statement with more streams them to the engine, which writes final data files.
//
// A row's number must lead back to it, but partitioning or sorting reorders the rows of a stream. That does no harm
// while all of them have one Author and nobody has kept a TID. Otherwise they go to staging files, in order, which the
// commit rewrites.
class InsertedRows {
 public:
  InsertedRows() = default;
  InsertedRows(const InsertedRows&) = delete;
  InsertedRows& operator=(const InsertedRows&) = delete;
  ~InsertedRows() { CloseStream(); }

  // Returns the row's number. `number_is_kept` says that the caller may fetch the row by it later.
  uint64_t Append(const SharedLayout& layout, TupleTableSlot* slot, std::optional<int64_t> lineage, Author author,
                  bool number_is_kept);

  void AppendFiles(std::vector<iceberg::DataFile> files, bool staged);

  // The files of firn.add_files.
  void AppendAdoptedFiles(std::vector<iceberg::DataFile> files);

  // The command whose rows are being streamed, if any. They are in no file until FinishStream.
  std::optional<CommandId> streaming_command() const;
  void FinishStream();
  void RollBackTo(SubTransactionId subtransaction);

  // Throws Error if a failed stream took rows with it that have not been rolled back.
  void CheckComplete() const;
  void AddTo(protocol::TableView& view) const;

  uint64_t next_row() const { return next_row_; }
  const std::vector<protocol::PendingFile>& files() const { return files_; }

 private:
  struct Unwritten {
    iceberg::Schema schema;
    uint64_t first_row = 0;
    std::unique_ptr<HeldRows> held;
  };

  HeldRows& UnwrittenBatch(const SharedLayout& layout);
  void SendUnwrittenRows(bool number_is_kept);
  void FinishIdleStreams() const;
  void CloseStream();
  void StageUnwrittenRows();
  void AddFiles(std::vector<iceberg::DataFile> files, uint64_t first_row, bool staged);
  void UseStream(const auto& work);

  uint64_t next_row_ = protocol::kFirstOwnRow;
  std::vector<protocol::PendingFile> files_;
  std::vector<Unwritten> unwritten_;
  SharedLayout layout_;  // Of the last row.

  Author author_;  // Of the last rows, from `author_first_row_` on.
  uint64_t author_first_row_ = protocol::kFirstOwnRow;

  // Times, as counts of the rows that this backend has inserted into any table.
  uint64_t last_row_at_ = 0;
  uint64_t first_unwritten_at_ = 0;  // Of `author_`'s rows.

  std::unique_ptr<InsertStream> stream_;
  uint64_t stream_first_row_ = 0;
  bool stream_is_staged_ = false;
  std::optional<SubTransactionId> lost_in_;  // The subtransaction whose rows a failed stream has lost.
};

}  // namespace firn
