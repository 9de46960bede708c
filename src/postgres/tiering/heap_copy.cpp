#include "postgres/tiering/heap_copy.h"

#include <algorithm>
#include <cstring>

#include "common/text.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/write_stream.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/row_codec.h"
#include "postgres/tiering/visibility_map.h"
#include "postgres/transaction/transaction.h"

namespace firn {

HeapCopy::HeapCopy(Oid heap, Oid archive, KeyCheck keys, const Pauses& pauses)
    : heap_(heap, NoLock), archive_(archive, NoLock), writer_(heap_.get(), archive_.get(), keys) {
  AsOwner(archive, [&] { CopyAll(pauses); });
}

// An INSERT's rows are sorted by sort_by at commit, which here would be under the swap's locks. So this writes the
// final data files at once.
void HeapCopy::CopyAll(const Pauses& pauses) {
  using Purpose = protocol::WriteRequest::Purpose;
  const TableLayout& layout = writer_.layout();
  const bool sorts = !layout.options.design.sort_by.empty();
  const std::string location = NewestPointer(layout.relid).metadata_location;
  WriteStream stream(protocol::WriteRequest{.metadata_location = location,
                                            .schema = WrittenSchema(layout),
                                            .purpose = sorts ? Purpose::kStaging : Purpose::kData,
                                            .reports_order = !sorts});
  ScanPages(heap_.get(), first_, writer_.slot(), [&] {
    const BlockNumber page = ItemPointerGetBlockNumber(&writer_.slot()->tts_tid);
    if (page >= rows_before_page_.size()) {
      rows_before_page_.resize(page + 1, rows_);
      pauses.meanwhile();
    }
    writer_.AppendTo(stream.batch());
    stream.SendIfFull();
    ++rows_;
  });
  auto written = stream.Finish<protocol::WriteRequest::Reply>();
  if (sorts && !written.files.empty()) {
    std::vector<std::string> staged = PathsOf(written.files);
    const AtExit discard([&] { DiscardFiles(std::move(staged)); });
    pauses.run_long([&] { Sort(location, written.files); });
  } else {
    order_ = std::move(written.order);
    AddFiles(std::move(written.files));
  }
}

void HeapCopy::Sort(const std::string& metadata_location, const std::vector<iceberg::DataFile>& staged) {
  EngineCall call(protocol::SortRowsRequest{metadata_location, writer_.layout().schema(), staged, true}, FileTag());
  AddFiles(call.ReceiveReply<protocol::SortRowsRequest::Reply>().files);
  TemporaryFile& positions = sorted_.emplace();
  for (Buffer piece; call.ReceivePiece(piece);) positions.Append(piece.view());
}

std::vector<uint64_t> HeapCopy::PositionsOf(std::vector<uint64_t> rows) const {
  if (!sorted_) return order_.WrittenPositionsOf(rows);
  for (uint64_t& row : rows) std::memcpy(&row, sorted_->Read(row * sizeof row, sizeof row).data(), sizeof row);
  return rows;
}

void HeapCopy::AddFiles(std::vector<iceberg::DataFile> files) {
  int64_t written_rows = 0;
  for (const iceberg::DataFile& file : files) {
    written_rows += file.record_count;
    file_bytes_ += file.bytes;
  }
  PendingTable& pending = PendingForWrite(writer_.layout());
  first_number_ = pending.inserted().next_row();
  if (!files.empty()) pending.InsertFiles(std::move(files), /*staged=*/false, Pg(GetCurrentCommandId, true));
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
  for (const uint64_t place : PositionsOf(std::move(gone_first))) gone.push_back(first_number_ + place);

  Pg(CommandCounterIncrement);
  for (const uint64_t row : gone) PendingForWrite(writer_.layout()).Remove(row, Pg(GetCurrentCommandId, true));
  Pg(CommandCounterIncrement);
  rows_ += added - std::ssize(gone);
  return added + std::ssize(gone);
}

}  // namespace firn
