#pragma once

#include <optional>
#include <vector>

#include "postgres/pg/temporary_file.h"
#include "protocol/batch.h"

namespace firn {

// The batches that a scan has received, to be read again: in work_mem, and beyond it in a temporary file.
// They are cut into small slices, so that finding one row reads little.
class RowStore {
 public:
  // `number_column` is the column of row numbers, if the rows are to be found by number. These must ascend.
  explicit RowStore(std::optional<size_t> number_column) : number_column_(number_column) {}
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;
  ~RowStore() { Clear(); }

  void Append(const protocol::Batch& batch);
  // Call it after the last batch. A statement may have thousands of scans, and keeps them all to its end, so their
  // stores share a budget.
  void Finish();
  uint64_t rows() const { return rows_; }

  // The slice that has the row at `position`, counted from 0 in the order of arrival. Sets `first_position` to that of
  // the slice's first row. A returned slice is valid until the next call.
  const protocol::Batch& SliceAt(uint64_t position, uint64_t& first_position);
  // The one slice that may have the row with that row number, or null.
  const protocol::Batch* SliceNumbered(uint64_t row);

  void Clear();

 private:
  struct Slice {
    uint64_t first_position;
    uint64_t first_number;
    uint64_t offset;  // In the file's bytes followed by `tail_`.
  };

  const protocol::Batch& Load(size_t index);
  void Spill();
  uint64_t file_bytes() const { return file_ ? file_->size() : 0; }

  std::optional<size_t> number_column_;
  std::vector<Slice> slices_;
  uint64_t rows_ = 0;
  std::optional<TemporaryFile> file_;
  size_t finished_bytes_ = 0;  // Its share of that budget.
  Buffer tail_;                // What follows the file's bytes.
  std::optional<size_t> loaded_index_;
  protocol::Batch loaded_;
};

}  // namespace firn
