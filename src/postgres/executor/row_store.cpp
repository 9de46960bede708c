#include "postgres/executor/row_store.h"

#include <algorithm>

#include "protocol/wire.h"

namespace firn {
namespace {

constexpr size_t kSliceRows = 256;
constexpr size_t kSpillChunkBytes = 1 << 20;
constexpr size_t kLeastSharedBytes = 32 << 20;

size_t all_finished_bytes = 0;

}  // namespace

void RowStore::Append(const protocol::Batch& batch) {
  for (size_t first = 0; first < batch.rows; first += kSliceRows) {
    const uint64_t number = number_column_ ? batch.columns[*number_column_].At<uint64_t>(first) : 0;
    slices_.push_back({rows_ + first, number, file_bytes() + tail_.size()});
    protocol::Encoder(tail_).Put(batch.Slice(first, std::min<size_t>(kSliceRows, batch.rows - first)));
  }
  rows_ += batch.rows;
  if (tail_.size() > (file_ ? kSpillChunkBytes : static_cast<size_t>(work_mem) * 1024)) Spill();
}

void RowStore::Finish() {
  if (all_finished_bytes + tail_.size() > std::max(kLeastSharedBytes, static_cast<size_t>(work_mem) * 1024)) Spill();
  if (tail_.size() == 0) tail_ = {};  // Frees its capacity.
  all_finished_bytes += tail_.size() - std::exchange(finished_bytes_, tail_.size());
}

void RowStore::Spill() {
  if (tail_.size() == 0) return;
  if (!file_) file_.emplace();
  file_->Append(tail_.view());
  tail_.Truncate(0);
}

const protocol::Batch& RowStore::Load(size_t index) {
  if (loaded_index_ == index) return loaded_;
  const uint64_t offset = slices_[index].offset;
  const size_t size = (index + 1 < slices_.size() ? slices_[index + 1].offset : file_bytes() + tail_.size()) - offset;
  loaded_ = offset < file_bytes() ? protocol::Decode<protocol::Batch>(file_->Read(offset, size).view())
                                  : protocol::Decode<protocol::Batch>(tail_.view().substr(offset - file_bytes(), size));
  loaded_index_ = index;
  return loaded_;
}

const protocol::Batch& RowStore::SliceAt(uint64_t position, uint64_t& first_position) {
  const auto slice = std::ranges::upper_bound(slices_, position, {}, &Slice::first_position) - 1;
  first_position = slice->first_position;
  return Load(slice - slices_.begin());
}

const protocol::Batch* RowStore::SliceNumbered(uint64_t row) {
  const auto after = std::ranges::upper_bound(slices_, row, {}, &Slice::first_number);
  return after == slices_.begin() ? nullptr : &Load(after - 1 - slices_.begin());
}

void RowStore::Clear() {
  all_finished_bytes -= std::exchange(finished_bytes_, 0);
  slices_ = {};
  rows_ = 0;
  file_.reset();
  tail_ = {};
  loaded_index_.reset();
  loaded_ = {};
}

}  // namespace firn
