#include "engine/row_moves.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <ranges>

#include "engine/write/spill_file.h"
#include "protocol/frame.h"
#include "storage/local_store.h"

namespace firn::engine {
namespace {

constexpr uint64_t kRowsBetweenReleases = 1 << 20;
constexpr size_t kPlacesAtOnce = 1 << 16;

std::span<uint64_t> MapZeros(uint64_t count) {
  const Descriptor file = CreateUnlinkedFile();
  const size_t bytes = count * sizeof(uint64_t);
  // Without its blocks, a write to the mapping would be a signal on a full disk.
  errno = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes));
  void* start = errno == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0) : MAP_FAILED;
  if (start == MAP_FAILED) throw storage::FileError("write file", protocol::kEngineFolder);
  return {static_cast<uint64_t*>(start), count};
}

}  // namespace

RowMoves::RowMoves(std::span<const iceberg::DataFile* const> sources) {
  uint64_t rows = 0;
  for (const iceberg::DataFile* file : sources) {
    sources_[protocol::FileIdOf(file->path)] = {rows, rows + file->record_count};
    rows += file->record_count;
  }
  ordinals_ = MapZeros(rows + 1);  // A mapping cannot be empty.
}

RowMoves::~RowMoves() { munmap(ordinals_.data(), ordinals_.size_bytes()); }

// They stay in the file.
void RowMoves::ReleasePages() const { madvise(ordinals_.data(), ordinals_.size_bytes(), MADV_DONTNEED); }

void RowMoves::Record(uint64_t number) {
  if (number >= ordinals_.size()) throw Error(sqlstate::kDataCorrupted, "a data file has more rows than it should");
  ordinals_[number] = ++written_;
  if (written_ % kRowsBetweenReleases == 0) ReleasePages();
}

// The same rows come again, and overwrite their entries.
void RowMoves::StartOver() {
  written_ = 0;
  order_ = {};
}

void RowMoves::Finish(const std::vector<iceberg::DataFile>& written) {
  uint64_t first = 0;
  for (const iceberg::DataFile& file : written) {
    targets_[first] = protocol::FileIdOf(file.path);
    first += file.record_count;
  }
  ReleasePages();
}

uint64_t RowMoves::RowsCopiedFrom(protocol::FileId source) const {
  const RowRange rows = sources_.at(source);
  const uint64_t count = rows.size() - std::ranges::count(ordinals_.subspan(rows.first, rows.size()), uint64_t{0});
  ReleasePages();
  return count;
}

std::vector<std::optional<protocol::Place>> RowMoves::Follow(std::span<const protocol::Place> places) const {
  std::vector<std::pair<uint64_t, size_t>> copied;  // An ordinal, and the index of its place.
  for (size_t i = 0; i < places.size(); ++i) {
    const auto source = sources_.find(places[i].file);
    if (source == sources_.end() || static_cast<uint64_t>(places[i].position) >= source->second.size()) continue;
    if (const uint64_t ordinal = ordinals_[source->second.first + places[i].position])
      copied.emplace_back(ordinal - 1, i);
  }
  std::ranges::sort(copied);
  const auto ordinals = std::views::keys(copied);
  const std::vector<uint64_t> written = order_.WrittenPositionsOf({ordinals.begin(), ordinals.end()});
  std::vector<std::optional<protocol::Place>> moved(places.size());
  for (size_t i = 0; i < copied.size(); ++i) {
    const auto& [first, file] = *std::prev(targets_.upper_bound(written[i]));
    moved[copied[i].second] = {file, static_cast<int64_t>(written[i] - first)};
  }
  return moved;
}

uint64_t RowMoves::Follow(protocol::FileId source, const PositionSet& positions, PositionsByFile& targets) const {
  uint64_t count = 0;
  std::vector<protocol::Place> places;
  const auto follow = [&] {
    for (const auto& moved : Follow(std::exchange(places, {}))) {
      if (!moved) continue;
      targets[moved->file].Add(moved->position);
      ++count;
    }
  };
  positions.ForEach([&](uint64_t position) {
    places.push_back({source, static_cast<int64_t>(position)});
    if (places.size() == kPlacesAtOnce) follow();
  });
  follow();
  ReleasePages();
  return count;
}

void RowMoves::ListPositions(const std::function<void(std::span<const uint64_t>)>& take) const {
  for (uint64_t first = 0; first < written_; first += kRowsBetweenReleases) {
    std::vector<std::pair<uint64_t, size_t>> copied(std::min(kRowsBetweenReleases, written_ - first));
    for (size_t i = 0; i < copied.size(); ++i) copied[i] = {ordinals_[first + i] - 1, i};
    ReleasePages();
    std::ranges::sort(copied);
    const auto ordinals = std::views::keys(copied);
    const std::vector<uint64_t> written = order_.WrittenPositionsOf({ordinals.begin(), ordinals.end()});
    std::vector<uint64_t> positions(copied.size());
    for (size_t i = 0; i < copied.size(); ++i) positions[copied[i].second] = written[i];
    take(positions);
  }
}

std::optional<protocol::Place> RowMoves::OriginOf(protocol::Place place) const {
  const auto target = std::ranges::find(targets_, place.file, [](const auto& entry) { return entry.second; });
  if (target == targets_.end()) return std::nullopt;
  const uint64_t number =
      std::ranges::find(ordinals_, order_.InputPositionOf(target->first + place.position) + 1) - ordinals_.begin();
  ReleasePages();
  for (const auto& [file, rows] : sources_) {
    if (rows.Contains(number)) return protocol::Place{file, static_cast<int64_t>(number - rows.first)};
  }
  return std::nullopt;
}

void RecentMoves::Add(uint64_t transaction, SharedMoves moves) {
  const std::lock_guard lock(mutex_);
  moves_.emplace_back(transaction, std::move(moves));
}

void RecentMoves::ForgetBefore(uint64_t oldest_transaction) {
  const std::lock_guard lock(mutex_);
  std::erase_if(moves_, [&](const auto& entry) { return entry.first < oldest_transaction; });
}

std::vector<SharedMoves> RecentMoves::All() {
  const std::lock_guard lock(mutex_);
  const auto all = std::views::values(moves_);
  return {all.begin(), all.end()};
}

std::vector<SharedMoves> RecentMoves::Of(uint64_t transaction) {
  const std::lock_guard lock(mutex_);
  std::vector<SharedMoves> found;
  for (const auto& [mover, moves] : moves_) {
    if (mover == transaction) found.push_back(moves);
  }
  return found;
}

}  // namespace firn::engine
