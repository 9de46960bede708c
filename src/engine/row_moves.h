#pragma once

// Compaction copies rows to new files while others go on changing them in the old ones. Its record of where each row
// went lets those changes follow. Only transactions that are open meanwhile need the record, so it is not durable: if
// the engine restarts, they fail with 40001.

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "common/row_set.h"
#include "protocol/places.h"
#include "protocol/row_order.h"

namespace firn::engine {

using PositionsByFile = std::map<protocol::FileId, PositionSet>;

// Where one rewrite has put each row. Its sources' rows are numbered from 0, file after file.
class RowMoves {
 public:
  // Throws Error if the disk has no room for 8 bytes a row.
  explicit RowMoves(std::span<const iceberg::DataFile* const> sources);
  RowMoves(const RowMoves&) = delete;
  RowMoves& operator=(const RowMoves&) = delete;
  ~RowMoves();

  // For the rewrite: the row with that number is the next one written, and the writer fills in `order`.
  void Record(uint64_t number);
  protocol::RowOrder* order() { return &order_; }
  void StartOver();
  void Finish(const std::vector<iceberg::DataFile>& written);

  const std::map<protocol::FileId, RowRange>& sources() const { return sources_; }
  uint64_t RowsCopiedFrom(protocol::FileId source) const;
  // Has nothing for a place that is in no source, or whose row was deleted.
  std::vector<std::optional<protocol::Place>> Follow(std::span<const protocol::Place> places) const;
  // Adds the new places of these rows of `source` to `targets`, and returns how many have one.
  uint64_t Follow(protocol::FileId source, const PositionSet& positions, PositionsByFile& targets) const;

  // For a rewrite that copied every row. Calls `take` with their positions in the written files, taken end to end: in
  // the order of the sources, and a limited number at a time.
  void ListPositions(const std::function<void(std::span<const uint64_t>)>& take) const;

  // Where a row came from. Nothing if the rewrite did not write that file. It takes time for every row of the sources.
  std::optional<protocol::Place> OriginOf(protocol::Place place) const;

 private:
  void ReleasePages() const;

  std::map<protocol::FileId, RowRange> sources_;
  std::map<uint64_t, protocol::FileId> targets_;  // By their first row, taken end to end.
  // For each source row, 1 + the count of rows that were written before it, or 0. It is a mapped temporary file, since
  // a sort scatters the rows, and there may be more than memory holds.
  std::span<uint64_t> ordinals_;
  uint64_t written_ = 0;
  protocol::RowOrder order_;
};

using SharedMoves = std::shared_ptr<const RowMoves>;

// The moves of all recent compactions, committed or not. May be shared between threads.
class RecentMoves {
 public:
  void Add(uint64_t transaction, SharedMoves moves);
  void ForgetBefore(uint64_t oldest_transaction);

  // Oldest first, so that one pass follows a row through several compactions.
  std::vector<SharedMoves> All();
  std::vector<SharedMoves> Of(uint64_t transaction);

 private:
  std::mutex mutex_;
  std::vector<std::pair<uint64_t, SharedMoves>> moves_;
};

}  // namespace firn::engine
