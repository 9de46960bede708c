#include "postgres/transaction/held_rows.h"

#include <unordered_set>

#include "protocol/wire.h"

namespace firn {
namespace {

constexpr size_t kMostHeldBytes = 32 << 20;

std::unordered_set<HeldRows*> all_held_rows;
size_t all_held_bytes = 0;
std::weak_ptr<TemporaryFile> held_rows_file;

}  // namespace

HeldRows::HeldRows(protocol::Batch first_rows) : newest_(std::move(first_rows)) {
  all_held_rows.insert(this);
  Recount();
}

HeldRows::~HeldRows() {
  all_held_rows.erase(this);
  all_held_bytes -= counted_bytes_;
}

void HeldRows::Recount() {
  const size_t bytes = newest_.ByteSize();
  all_held_bytes += bytes - std::exchange(counted_bytes_, bytes);
}

void HeldRows::MakeRoom() {
  if (all_held_bytes <= kMostHeldBytes) return;
  std::shared_ptr<TemporaryFile> file = held_rows_file.lock();
  if (!file) held_rows_file = file = std::make_shared<TemporaryFile>();
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): each notes its own place in the file.
  for (HeldRows* rows : all_held_rows) rows->Spill(file);
}

void HeldRows::Spill(const std::shared_ptr<TemporaryFile>& file) {
  if (newest_.rows == 0) return;
  const Buffer bytes = protocol::Encode(newest_);
  const Extent extent{file->size(), bytes.size()};
  file->Append(bytes.view());
  file_ = file;
  spilled_.push_back(extent);
  spilled_rows_ += newest_.rows;
  spilled_bytes_ += counted_bytes_;
  newest_ = newest_.EmptyCopy();
  Recount();
}

void HeldRows::ForEachPart(const std::function<void(const protocol::Batch&)>& visit) const {
  for (const Extent& extent : spilled_) {
    CheckForInterrupts();
    visit(protocol::Decode<protocol::Batch>(file_->Read(extent.offset, extent.bytes).view()));
  }
  visit(newest_);
}

protocol::Batch HeldRows::Whole() const {
  protocol::Batch whole = newest_.EmptyCopy();
  ForEachPart([&](const protocol::Batch& part) { whole.AppendRows(part, 0, part.rows); });
  return whole;
}

}  // namespace firn
