#include "postgres/transaction/row_fetch.h"

#include <algorithm>
#include <ranges>

#include "common/text.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

constexpr uint64_t kBlockRows = 16'384;
constexpr size_t kBlockBytes = 4 << 20;
constexpr size_t kCachedBlocks = 3;  // A trigger alternates between old rows and new ones.

struct Block {
  std::optional<FullRow> Find(uint64_t row) const {
    for (const protocol::Batch& batch : batches) {
      if (auto found = FindInBatch(batch, layout->codecs.size(), row)) return found;
    }
    return std::nullopt;
  }

  SharedLayout layout;
  std::vector<protocol::Batch> batches;
};

std::vector<RowHolder*> holders;
std::vector<Block> blocks;  // Most recently used first.

Block& Remember(Block block) {
  if (blocks.size() == kCachedBlocks) blocks.pop_back();
  return *blocks.insert(blocks.begin(), std::move(block));
}

// Reads on from `window.first`, since rows are mostly asked for in order.
Block& Load(const SharedLayout& layout, protocol::TableView view, RowRange window, bool include_deleted) {
  protocol::QueryRequest request = FullRowQuery(*layout, std::move(view), /*numbered=*/true);
  request.scans[0].window = window;
  request.scans[0].include_deleted = include_deleted;
  const auto call = StartQuery(std::move(request));
  Block block{layout};
  size_t bytes = 0;
  for (protocol::Batch batch; bytes < kBlockBytes && call->ReceiveBatch(batch);) {
    bytes += batch.ByteSize();
    block.batches.push_back(std::move(batch));
  }
  return Remember(std::move(block));
}

}  // namespace

RowHolder::RowHolder(Oid relid, bool is_cursor, Snapshot snapshot)
    : relid(relid),
      is_cursor(is_cursor),
      snapshot(snapshot),
      branch(is_cursor && OidIsValid(relid) ? LayoutOf(relid)->branch : "") {
  holders.push_back(this);
}

RowHolder::~RowHolder() { std::erase(holders, this); }

std::optional<FullRow> FindInBatch(const protocol::Batch& batch, size_t number_column, uint64_t row) {
  if (batch.rows == 0) return std::nullopt;
  const protocol::Column& numbers = batch.columns[number_column];
  const auto indexes = std::views::iota(uint64_t{0}, batch.rows);
  const auto found = std::ranges::lower_bound(indexes, row, {}, [&](size_t i) { return numbers.At<uint64_t>(i); });
  if (found == indexes.end() || numbers.At<uint64_t>(*found) != row) return std::nullopt;
  return FullRow{&batch, *found};
}

std::optional<FullRow> FetchAnyRow(const SharedLayout& layout, uint64_t row) {
  for (RowHolder* holder : std::views::reverse(holders)) {
    if (holder->relid != layout->relid) continue;
    if (auto found = holder->FindRow(row)) return found;
  }
  for (auto block = blocks.begin(); block != blocks.end(); ++block) {
    if (block->layout->relid != layout->relid || !block->Find(row)) continue;
    if (block->layout != layout && WrittenSchema(*block->layout) != WrittenSchema(*layout)) continue;
    std::rotate(blocks.begin(), block, block + 1);
    return blocks.front().Find(row);
  }
  return Load(layout, PendingFor(*layout).ViewOfAllRows(), {row, row + kBlockRows}, /*include_deleted=*/true).Find(row);
}

std::optional<FullRow> FetchVisibleRow(Relation relation, const SharedLayout& layout, uint64_t row, Snapshot snapshot) {
  return Load(layout, ViewOf(relation, *layout, snapshot, /*numbered=*/true), {row, row + 1}, /*include_deleted=*/false)
      .Find(row);
}

void RememberRows(const SharedLayout& layout, protocol::Batch rows) { Remember({layout, {std::move(rows)}}); }

bool HasOpenCursor(Oid relid) {
  return std::ranges::any_of(holders,
                             [&](const RowHolder* holder) { return holder->relid == relid && holder->is_cursor; });
}

Snapshot OldestCursorSnapshot(Oid relid, Snapshot statement) {
  const auto is_older = [](Snapshot a, Snapshot b) {
    return a->xmax != b->xmax ? TransactionIdPrecedes(a->xmax, b->xmax) : a->xcnt > b->xcnt;
  };
  Snapshot oldest = statement;
  for (const RowHolder* holder : holders) {
    if (holder->relid == relid && holder->is_cursor && holder->snapshot != nullptr &&
        is_older(holder->snapshot, oldest))
      oldest = holder->snapshot;
  }
  return oldest;
}

void CheckCursorsAreOnBranch(const TableLayout& layout) {
  for (const RowHolder* holder : holders) {
    if (holder->relid != layout.relid || !holder->is_cursor || holder->branch == layout.branch) continue;
    throw Error(sqlstate::kNotInPrerequisiteState,
                "cannot use WHERE CURRENT OF while a cursor is open on another branch of " + TableName(layout.relid),
                {}, "Close that cursor, or set firn.branch back.");
  }
}

void ForgetFetchedRows() { blocks.clear(); }

}  // namespace firn
