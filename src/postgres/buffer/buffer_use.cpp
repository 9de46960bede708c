#include "postgres/buffer/buffer_use.h"

#include <algorithm>
#include <map>

namespace firn {
namespace {

std::map<Oid, BufferUse> buffer_uses;

}  // namespace

bool BufferUse::Count(CommandId command, int64_t rows, int64_t bytes) {
  if (std::exchange(counted_command_, command) != command) {
    counted_ = {};
    all_rows.reset();
  }
  counted_.rows += rows;
  counted_.bytes += bytes;
  return counted_.rows > kLargeStatementRows || counted_.bytes > kLargeStatementBytes;
}

void BufferUse::NoteChange() {
  if (!has_changes()) first_change_ = GetCurrentSubTransactionId();
}

void BufferUse::NoteNewHeap() {
  if (!has_new_heap()) new_heap_since_ = GetCurrentSubTransactionId();
}

void BufferUse::NoteRow(int64_t bytes) {
  NoteChange();
  ++load.rows;
  load.bytes += bytes;
}

void BufferUse::NoteRemoval() {
  NoteChange();
  ++load.removals;
}

void BufferUse::Hide(const EarlierCopies& copies, CommandId command) {
  if (!copies.rows.empty() || !copies.places.empty())
    hidden_.push_back({copies, command, GetCurrentSubTransactionId()});
  for (const HeapRow& row : copies.rows) hidden_rows_.emplace(row, command);
}

bool BufferUse::Hides(HeapRow row, CommandId command) const {
  const auto found = hidden_rows_.find(row);
  return found != hidden_rows_.end() && found->second < command;
}

std::vector<Place> BufferUse::HiddenPlaces(CommandId command) const {
  std::vector<Place> places;
  for (const Hidden& hidden : hidden_) {
    if (hidden.command < command) std::ranges::copy(hidden.copies.places, std::back_inserter(places));
  }
  return places;
}

// Subtransaction ids rise, so those begun inside it have higher ones.
void BufferUse::RollBackTo(SubTransactionId subtransaction) {
  for (; !hidden_.empty() && hidden_.back().subtransaction >= subtransaction; hidden_.pop_back()) {
    for (const HeapRow& row : hidden_.back().copies.rows) hidden_rows_.erase(row);
  }
  if (first_change_ >= subtransaction) first_change_ = InvalidSubTransactionId;
  if (new_heap_since_ >= subtransaction) new_heap_since_ = InvalidSubTransactionId;
  counted_command_ = InvalidCommandId;
}

// A prepared transaction counts as not committed, yet its rows may come to wait for a flush.
void BufferUse::End(Oid relid, bool committed) const noexcept {
  const bool has_emptied = committed && flushed_;
  if (has_emptied) NoteFlush(relid, *flushed_);
  if (!keeps_rows) {
    AddToBacklog(relid, flush_interval_ms, has_emptied ? BufferLoad{} : load);
  } else if (has_marks) {
    AddToBacklog(relid, flush_interval_ms, {.tombstones = has_emptied ? 0 : load.tombstones});
  }
}

BufferUse& UseBuffer(const TableLayout& layout) {
  BufferUse& use = buffer_uses[layout.relid];
  use.flush_interval_ms = layout.options.flush_interval_ms;
  use.keeps_rows = layout.is_tiered();
  return use;
}

const BufferUse* FindBufferUse(Oid relid) {
  const auto found = buffer_uses.find(relid);
  return found == buffer_uses.end() ? nullptr : &found->second;
}

bool HidesBufferedRows() {
  return std::ranges::any_of(buffer_uses, [](const auto& entry) { return entry.second.hides_any(); });
}

void RollBackBufferUse(SubTransactionId subtransaction) {
  for (auto& [relid, use] : buffer_uses) use.RollBackTo(subtransaction);
}

void EndBufferUse(bool committed) noexcept {
  for (const auto& [relid, use] : buffer_uses) use.End(relid, committed);
  buffer_uses.clear();
}

}  // namespace firn
