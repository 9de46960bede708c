#pragma once

// What the current transaction has done to write buffers, beyond what their heaps and marks record.

#include <set>

#include <map>
#include "postgres/buffer/backlog.h"
#include "postgres/catalog/row_marks.h"
#include "postgres/table/layout.h"

namespace firn {

// A statement that has written this much to a table goes on in files. docs/write-buffer.md states them.
inline constexpr int64_t kLargeStatementRows = 10'000;
inline constexpr int64_t kLargeStatementBytes = 8 << 20;

// Earlier copies of a row, which a flush or a compaction has replaced since the transaction's snapshot.
struct EarlierCopies {
  std::vector<HeapRow> rows;
  std::vector<Place> places;
};

// What a large statement knew when it got the lock on all rows.
struct AllRowsLock {
  std::string metadata_location;
  std::set<Place> marked;  // The rows that have an anchor, or are copies.
  RowRange covered;        // The numbers of the last file that was found to be in that version, with none of those.
};

// For one table. It lives until the transaction ends.
class BufferUse {
 public:
  // Counts rows that `command` is about to write or remove, and returns whether that makes it a large statement.
  bool Count(CommandId command, int64_t rows, int64_t bytes);

  void RestartCount() { counted_ = {}; }

  void NoteRow(int64_t bytes);
  void NoteRemoval();
  // Those that were rolled back do not count.
  bool has_changes() const { return first_change_ != InvalidSubTransactionId; }

  void NoteNewHeap();
  bool has_new_heap() const { return new_heap_since_ != InvalidSubTransactionId; }

  // `command` has removed the row. The transaction's snapshot may still show one of these copies, which nobody else's
  // does that sees the removal. So hiding them is this transaction's own affair.
  void Hide(const EarlierCopies& copies, CommandId command);
  // By the commands before `command`.
  bool Hides(HeapRow row, CommandId command) const;
  std::vector<Place> HiddenPlaces(CommandId command) const;
  bool hides_any() const { return !hidden_.empty(); }

  // The transaction's commit is about to flush the buffer.
  void NoteFlushAtCommit(Oid relid) { flushed_ = FindInBacklog(relid).value_or(BacklogEntry{}); }
  void End(Oid relid, bool committed) const noexcept;

  void RollBackTo(SubTransactionId subtransaction);

  int64_t flush_interval_ms = 0;
  BufferLoad load;
  std::optional<AllRowsLock> all_rows;  // Of the command that was counted last.
  bool has_flushed = false;
  bool keeps_rows = false;  // The table is tiered in place, so only its marks wait for a flush.
  bool has_marks = false;   // It has made some.

 private:
  struct Hidden {
    EarlierCopies copies;
    CommandId command;
    SubTransactionId subtransaction;
  };

  void NoteChange();

  CommandId counted_command_ = InvalidCommandId;
  BufferLoad counted_;
  SubTransactionId first_change_ = InvalidSubTransactionId;
  SubTransactionId new_heap_since_ = InvalidSubTransactionId;
  std::vector<Hidden> hidden_;
  std::map<HeapRow, CommandId> hidden_rows_;  // The heap rows among those.
  std::optional<BacklogEntry> flushed_;
};

// The table's buffer gets a visit of the flush worker after the transaction, however that ends.
BufferUse& UseBuffer(const TableLayout& layout);
// Null if the transaction has not used it.
const BufferUse* FindBufferUse(Oid relid);
// Whether parallel workers would see rows that this process does not.
bool HidesBufferedRows();

void RollBackBufferUse(SubTransactionId subtransaction);
void EndBufferUse(bool committed) noexcept;

}  // namespace firn
