#include "engine/scan/read_ahead.h"

#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <algorithm>
#include <thread>

#include "common/buffer.h"
#include "common/url.h"
#include "engine/external/arrow_input.h"

namespace firn::engine {
namespace {

constexpr size_t kFilesAhead = 16;
constexpr int64_t kBytesAheadInFile = 32 << 20;
constexpr int64_t kFirstBudgetBytes = 16 << 10;
constexpr int64_t kSmallFileBytes = 8 << 20;
constexpr int64_t kBytesPerRequest = 2 << 20;
// Nothing further ahead than this many budgets is fetched, or repeated misses at one offset would fetch the whole file.
constexpr int64_t kMaxBudgetsAhead = 4;
constexpr int64_t kGapWorthReading = 256 << 10;

// How many bytes to fetch ahead. A filter may skip most row groups of a large file, so there the budget starts small
// and doubles with each miss, in step with what the scan really reads.
int64_t BudgetFor(const ScanFile& file, bool is_being_read, int misses) {
  if (file.all_rows_match || file.file->bytes <= kSmallFileBytes)
    return is_being_read ? kBytesAheadInFile : kSmallFileBytes;
  return std::min(kBytesAheadInFile, kFirstBudgetBytes << std::min(misses, 16));
}

}  // namespace

ReadAhead::ReadAhead(DataFiles& files, const ScanSource& source) : files_(files), source_(&source) {
  for (const iceberg::Field& column : source.columns) columns_.insert(column.id);
}

void ReadAhead::OnMiss(size_t file, int64_t offset) {
  const std::lock_guard lock(mutex_);
  if (source_ == nullptr || source_->window) return;
  if (request_keyring_ != nullptr) {
    keyring_ = *request_keyring_;
    request_keyring_ = nullptr;
  }
  for (size_t i = file; i < std::min(file + kFilesAhead, source_->files.size()); ++i) {
    const ScanFile& next = source_->files[i];
    if (next.content || IsLocal(next.file->path) || next.file->size_may_be_wrong) continue;
    const auto [entry, is_new] = begun_.try_emplace(i, next.file->path, next.file->bytes);
    if (!is_new && i != file) continue;
    const int64_t budget = BudgetFor(next, /*is_being_read=*/i == file, entry->second.misses);
    ++entry->second.misses;
    const int64_t from = i == file ? offset : 0;
    Queue([this, &begun = entry->second, from, budget] { FetchFrom(begun, from, budget); });
  }
}

void ReadAhead::Stop() {
  const std::lock_guard lock(mutex_);
  source_ = nullptr;
  tasks_.clear();
}

std::deque<ReadAhead::Range> ReadAhead::RangesOf(const File& file) const {
  const auto footer = parquet::ReadMetaData(ToArrowInput(files_.Open(file.url, file.bytes)));
  std::deque<Range> ranges;
  for (int group = 0; group < footer->num_row_groups(); ++group) {
    const auto row_group = footer->RowGroup(group);
    for (int leaf = 0; leaf < footer->num_columns(); ++leaf) {
      if (!columns_.contains(footer->schema()->GetColumnRoot(leaf)->field_id())) continue;
      const auto chunk = row_group->ColumnChunk(leaf);
      int64_t start = chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : chunk->data_page_offset();
      if (start < 0 || start > file.bytes || (!ranges.empty() && start < ranges.back().end)) continue;
      const int64_t end = start + std::clamp<int64_t>(chunk->total_compressed_size(), 0, file.bytes - start);
      if (!ranges.empty() && start - ranges.back().end < kGapWorthReading) {
        start = ranges.back().start;
        ranges.pop_back();
      }
      for (; start < end; start += kBytesPerRequest) ranges.push_back({start, std::min(end, start + kBytesPerRequest)});
    }
  }
  return ranges;
}

void ReadAhead::FetchFrom(File& file, int64_t offset, int64_t budget) {
  std::call_once(file.footer_read, [&] { file.ranges = RangesOf(file); });
  const std::lock_guard lock(mutex_);
  std::deque<Range>& ranges = file.ranges;
  if (offset > file.bytes - kGapWorthReading) offset = 0;  // That miss was for the footer.
  auto next = std::ranges::find_if(ranges, [&](const Range& range) { return range.end > offset; });
  int64_t left = budget;
  while (next != ranges.end() && next->end <= offset + budget * kMaxBudgetsAhead) {
    left -= next->end - next->start;
    if (left < 0) break;
    Queue([this, &file, range = *next] {
      Buffer ignored;
      const int64_t count = range.end - range.start;
      files_.Open(file.url, file.bytes)->ReadAt(range.start, count, ignored.Extend(count));
    });
    next = ranges.erase(next);
  }
}

void ReadAhead::Queue(std::function<void()> task) {
  if (source_ == nullptr) return;
  tasks_.push_back(std::move(task));
  if (!files_.read_ahead_slots.try_acquire()) return;
  try {
    std::thread(&ReadAhead::Work, shared_from_this()).detach();
  } catch (const std::system_error&) {
    files_.read_ahead_slots.release();
  }
}

void ReadAhead::Work() {
  const storage::UsingKeyring credentials(&keyring_);
  std::unique_lock lock(mutex_);
  while (!tasks_.empty()) {
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    try {
      task();
    } catch (...) {
      Stop();  // If the scan needs those bytes, its own read will report the error.
    }
    lock.lock();
  }
  lock.unlock();
  files_.read_ahead_slots.release();
}

}  // namespace firn::engine
