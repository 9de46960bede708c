#pragma once

// Inserted rows wait in the backend until there are enough for a file. One statement can feed thousands of partitions,
// so all waiting rows share a budget of memory. Past it, they move to a temporary file that they share too.

#include <functional>
#include <memory>
#include <vector>

#include "postgres/pg/temporary_file.h"
#include "protocol/batch.h"

namespace firn {

class HeldRows {
 public:
  explicit HeldRows(protocol::Batch first_rows);
  HeldRows(const HeldRows&) = delete;
  HeldRows& operator=(const HeldRows&) = delete;
  ~HeldRows();

  // `add_row` appends to the batch that it is given. If this throws, no row was added.
  void Append(const auto& add_row) {
    MakeRoom();
    const AtExit count([&] { Recount(); });
    add_row(newest_);
  }

  uint64_t rows() const { return spilled_rows_ + newest_.rows; }
  size_t bytes() const { return spilled_bytes_ + counted_bytes_; }

  // In the order of the rows.
  void ForEachPart(const std::function<void(const protocol::Batch&)>& visit) const;
  protocol::Batch Whole() const;

 private:
  struct Extent {
    uint64_t offset;
    size_t bytes;
  };

  static void MakeRoom();
  void Recount();
  void Spill(const std::shared_ptr<TemporaryFile>& file);

  std::shared_ptr<TemporaryFile> file_;
  std::vector<Extent> spilled_;
  uint64_t spilled_rows_ = 0;
  size_t spilled_bytes_ = 0;
  protocol::Batch newest_;
  size_t counted_bytes_ = 0;  // Of `newest_`, in the budget.
};

}  // namespace firn
