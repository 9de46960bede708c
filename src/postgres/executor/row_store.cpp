#include "postgres/executor/row_store.h"

#include <algorithm>

#include "protocol/wire.h"

namespace firn {
namespace {

constexpr size_t kSliceRows = 256;
constexpr size_t kSpillChunkBytes = 1 << 20;

// Call it through Pg, with the result of a transfer of `expected` bytes.
void CheckTransfer(ssize_t transferred, size_t expected, File file) {
  if (std::cmp_equal(transferred, expected)) return;
  if (transferred >= 0) errno = ENOSPC;
  ereport(ERROR, errcode_for_file_access(), errmsg("could not use temporary file \"%s\": %m", FilePathName(file)));
}

}  // namespace

void RowStore::Append(const protocol::Batch& batch) {
  for (size_t first = 0; first < batch.rows; first += kSliceRows) {
    const uint64_t number = number_column_ ? batch.columns[*number_column_].At<uint64_t>(first) : 0;
    slices_.push_back({rows_ + first, number, file_bytes_ + tail_.size()});
    protocol::Encoder(tail_).Put(batch.Slice(first, std::min<size_t>(kSliceRows, batch.rows - first)));
  }
  rows_ += batch.rows;
  if (tail_.size() > (file_ ? kSpillChunkBytes : static_cast<size_t>(work_mem) * 1024)) Spill();
}

void RowStore::Spill() {
  if (!file_) file_ = Pg(OpenTemporaryFile, false);
  const File file = *file_;
  for (std::string_view rest = tail_.view(); !rest.empty();) {
    const std::string_view chunk = rest.substr(0, kSpillChunkBytes);
    Pg([&] {
      CheckTransfer(FileWrite(file, const_cast<char*>(chunk.data()), chunk.size(), static_cast<off_t>(file_bytes_),
                              WAIT_EVENT_BUFFILE_WRITE),
                    chunk.size(), file);
    });
    file_bytes_ += chunk.size();
    rest.remove_prefix(chunk.size());
  }
  tail_.Truncate(0);
}

const protocol::Batch& RowStore::Load(size_t index) {
  if (loaded_index_ == index) return loaded_;
  const uint64_t offset = slices_[index].offset;
  const size_t size = (index + 1 < slices_.size() ? slices_[index + 1].offset : file_bytes_ + tail_.size()) - offset;
  Buffer bytes;
  if (file_ && offset < file_bytes_) {
    char* out = bytes.Extend(size);
    const File file = *file_;
    Pg([&] {
      CheckTransfer(FileRead(file, out, size, static_cast<off_t>(offset), WAIT_EVENT_BUFFILE_READ), size, file);
    });
  } else {
    bytes.Append(tail_.view().substr(offset - file_bytes_, size));
  }
  loaded_ = protocol::Decode<protocol::Batch>(bytes.view());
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
  if (file_) Pg(FileClose, *file_);
  *this = RowStore(number_column_);
}

}  // namespace firn
