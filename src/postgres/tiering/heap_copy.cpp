#include "postgres/tiering/heap_copy.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/client/write_stream.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/row_codec.h"
#include "postgres/tiering/visibility_map.h"
#include "postgres/transaction/transaction.h"

namespace firn {

HeapCopy::HeapCopy(Oid heap, Oid archive, const std::function<void()>& meanwhile)
    : heap_(heap, NoLock), archive_(archive, NoLock), writer_(heap_.get(), archive_.get()) {
  AsOwner(archive, [&] { CopyAll(meanwhile); });
}

// An INSERT's rows are sorted by sort_by at commit, which here would be under the swap's locks. So this writes the
// final data files at once, unsorted.
void HeapCopy::CopyAll(const std::function<void()>& meanwhile) {
  const TableLayout& layout = writer_.layout();
  WriteStream stream(protocol::WriteRequest{.metadata_location = NewestPointer(layout.relid).metadata_location,
                                            .schema = WrittenSchema(layout),
                                            .reports_order = true});
  ScanPages(heap_.get(), first_, writer_.slot(), [&] {
    const BlockNumber page = ItemPointerGetBlockNumber(&writer_.slot()->tts_tid);
    if (page >= rows_before_page_.size()) {
      rows_before_page_.resize(page + 1, rows_);
      meanwhile();
    }
    writer_.AppendTo(stream.batch());
    stream.SendIfFull();
    ++rows_;
  });
  auto written = stream.Finish<protocol::WriteRequest::Reply>();

  int64_t written_rows = 0;
  for (const iceberg::DataFile& file : written.files) {
    written_rows += file.record_count;
    file_bytes_ += file.bytes;
  }
  order_ = std::move(written.order);
  PendingTable& pending = PendingForWrite(layout);
  first_number_ = pending.inserted().next_row();
  if (!written.files.empty())
    pending.InsertFiles(std::move(written.files), /*staged=*/false, Pg(GetCurrentCommandId, true));
  if (written_rows != rows_)
    throw InternalError(std::format("{} rows were read from partition {}, but {} written", rows_,
                                    TableName(RelationGetRelid(heap_.get())), written_rows));
}

void HeapCopy::ComparePage(BlockNumber page, std::vector<uint64_t>& gone_first, std::vector<uint64_t>& gone_later) {
  const auto tid = [&] { return Tid(page, OffsetNumber{ItemPointerGetOffsetNumber(&writer_.slot()->tts_tid)}); };
  std::vector<Tid> before;
  std::vector<Tid> now;
  ScanPages(heap_.get(), first_, writer_.slot(), [&] { before.push_back(tid()); }, page, page);
  ScanPages(
      heap_.get(), *latest_, writer_.slot(),
      [&] {
        const Tid row = now.emplace_back(tid());
        if (!std::ranges::binary_search(before, row) && !added_.contains(row)) added_[row] = writer_.Insert();
      },
      page, page);

  for (size_t i = 0; i < before.size(); ++i) {
    if (!std::ranges::binary_search(now, before[i]) && removed_.insert(before[i]).second)
      gone_first.push_back(rows_before_page_.at(page) + i);
  }
  for (auto row = added_.lower_bound({page, 0}); row != added_.end() && row->first.first == page;) {
    if (std::ranges::binary_search(now, row->first)) {
      ++row;
    } else {
      gone_later.push_back(row->second);
      row = added_.erase(row);
    }
  }
}

int64_t HeapCopy::CatchUp() {
  latest_.emplace();
  const auto known = std::ssize(added_);
  std::vector<uint64_t> gone_first;
  std::vector<uint64_t> gone;
  AsOwner(RelationGetRelid(archive_.get()), [&] {
    for (const BlockNumber page : PagesNotAllVisible(heap_.get())) ComparePage(page, gone_first, gone);
  });
  const int64_t added = std::ssize(added_) + std::ssize(gone) - known;
  for (const uint64_t place : order_.WrittenPositionsOf(gone_first)) gone.push_back(first_number_ + place);

  Pg(CommandCounterIncrement);
  for (const uint64_t row : gone) PendingForWrite(writer_.layout()).Remove(row, Pg(GetCurrentCommandId, true));
  Pg(CommandCounterIncrement);
  rows_ += added - std::ssize(gone);
  return added + std::ssize(gone);
}

}  // namespace firn
