#include "postgres/transaction/pending_table.h"

#include <algorithm>
#include <ranges>

#include "postgres/settings/settings.h"

namespace firn {

PendingTable::Change& PendingTable::ChangeBy(CommandId command) {
  const Author author = Author::Now(command);
  if (changes_.empty() || changes_.back().author != author) {
    if (changes_.empty()) copy_on_write_percent_ = CopyOnWritePercent();
    changes_.push_back({author, {inserted_.next_row(), inserted_.next_row()}});
    last_command_ = std::max(last_command_, command);
  }
  return changes_.back();
}

// Files are rewritten at commit, by the threshold that held for the last statement to remove rows.
PendingTable::Change& PendingTable::RemovalBy(CommandId command) {
  Change& change = ChangeBy(command);
  if (change.removed.empty()) copy_on_write_percent_ = CopyOnWritePercent();
  return change;
}

uint64_t PendingTable::Insert(const SharedLayout& layout, TupleTableSlot* slot, std::optional<int64_t> lineage,
                              CommandId command, bool number_is_kept) {
  Change& change = ChangeBy(command);
  // Append may throw after it has numbered the row, and a rollback must then hide that number too.
  const AtExit record([&] { change.inserted.end = inserted_.next_row(); });
  return inserted_.Append(layout, slot, lineage, change.author, number_is_kept);
}

void PendingTable::InsertFiles(std::vector<iceberg::DataFile> files, bool staged, CommandId command) {
  Change& change = ChangeBy(command);
  inserted_.AppendFiles(std::move(files), staged);
  change.inserted.end = inserted_.next_row();
}

void PendingTable::Adopt(std::vector<iceberg::DataFile> files, CommandId command) {
  Change& change = ChangeBy(command);
  change.is_adoption = true;
  inserted_.AppendAdoptedFiles(std::move(files));
  change.inserted.end = inserted_.next_row();
}

void PendingTable::HandOverAdoptedFiles(CommandId command) {
  for (const protocol::PendingFile& file : AdoptedFiles()) {
    Remove({{file.first_row, file.first_row + file.file.record_count}}, command);
    changes_.back().is_adoption = true;
  }
}

std::vector<protocol::PendingFile> PendingTable::AdoptedFiles() const {
  std::vector<protocol::PendingFile> files;
  for (const protocol::PendingFile& file : inserted_.files()) {
    if (!file.adopted || rolled_back_.Contains(file.first_row)) continue;
    const auto hands_over = [&](const Change& change) {
      return change.is_adoption && change.removed.Contains(file.first_row);
    };
    if (std::ranges::none_of(changes_, hands_over)) files.push_back(file);
  }
  return files;
}

bool PendingTable::HasOwnChanges() const { return !std::ranges::all_of(changes_, &Change::is_adoption); }

bool PendingTable::HasOwnRemovals() const {
  return std::ranges::any_of(changes_, [](const Change& change) {
    return !change.is_adoption && (!change.removed.empty() || change.truncates || !change.equality_deletes.empty());
  });
}

void PendingTable::Remove(uint64_t row, CommandId command) {
  RemovalBy(command).removed.Add(row);
  all_removed_.Add(row);
}

void PendingTable::Remove(const std::vector<RowRange>& rows, CommandId command) {
  for (const RowRange range : rows) {
    RemovalBy(command).removed.Add(range);
    all_removed_.Add(range);
  }
}

void PendingTable::AddEqualityDeletes(std::vector<iceberg::DataFile> files, uint64_t own_rows_end, CommandId command) {
  for (iceberg::DataFile& file : files) {
    has_table_wide_changes_ = true;
    equality_files_.push_back(file.path);
    RemovalBy(command).equality_deletes.push_back({std::move(file), own_rows_end});
  }
}

void PendingTable::Truncate(CommandId command) {
  has_table_wide_changes_ = true;
  ChangeBy(command).truncates = true;
  Remove({{protocol::kFirstOwnRow, inserted_.next_row()}}, command);
}

void PendingTable::RollBackTo(SubTransactionId subtransaction) {
  inserted_.RollBackTo(subtransaction);
  // Subtransaction ids rise, so those begun inside it have higher ones.
  while (!changes_.empty() && changes_.back().author.subtransaction >= subtransaction) {
    rolled_back_.Add(changes_.back().inserted);
    all_removed_is_stale_ |= !changes_.back().removed.empty();
    changes_.pop_back();
  }
}

const RowSet& PendingTable::AllRemoved() {
  if (all_removed_is_stale_) {
    all_removed_ = {};
    for (const Change& change : changes_) all_removed_.Add(change.removed);
    all_removed_is_stale_ = false;
  }
  return all_removed_;
}

std::optional<CommandId> PendingTable::RemovedBy(uint64_t row) {
  if (!AllRemoved().Contains(row)) return std::nullopt;
  const auto newest_first = std::views::reverse(changes_);
  return std::ranges::find_if(newest_first, [&](const Change& change) { return change.removed.Contains(row); })
      ->author.command;
}

uint64_t PendingTable::LatestVersion(uint64_t row, CommandId command) {
  const bool sees_all = last_command_ < command;  // Then a long chain of updates needs no search for their commands.
  while (successors_.contains(row) && AllRemoved().Contains(row) && !rolled_back_.Contains(successors_[row]) &&
         (sees_all || RemovedBy(row) < command)) {
    row = successors_[row];
  }
  return row;
}

bool PendingTable::IsTruncated() const {
  return has_table_wide_changes_ && std::ranges::any_of(changes_, &Change::truncates);
}

bool PendingTable::InsertsRows() const {
  for (const Change& change : std::views::reverse(changes_)) {
    if (change.inserted.size() > 0) return true;
    if (change.truncates) break;
  }
  return false;
}

bool PendingTable::RemovesCommittedRows() {
  return AllRemoved().Intersects({0, protocol::kFirstOwnRow}) ||
         std::ranges::any_of(changes_,
                             [](const Change& change) { return change.truncates || !change.equality_deletes.empty(); });
}

std::vector<std::string> PendingTable::WrittenFiles() const {
  std::vector<std::string> paths = equality_files_;
  for (const protocol::PendingFile& pending : inserted_.files()) {
    if (!pending.adopted) paths.push_back(pending.file.path);
  }
  return paths;
}

void PendingTable::Describe(protocol::TableView& view) {
  inserted_.AddTo(view);
  if (!changes_.empty() || !view.files.empty() || !view.rows.empty()) {
    view.newest_location = NewestPointer(relid_).metadata_location;
  }
}

protocol::TableView PendingTable::ViewBefore(CommandId command, const std::string& base, bool numbered) {
  const std::optional<CommandId> streaming = inserted_.streaming_command();
  if (streaming && *streaming < command) inserted_.FinishStream();
  protocol::TableView view{.metadata_location = base, .hidden = rolled_back_};

  // Most statements see every change, and a transaction may have made very many.
  const bool sees_all = last_command_ < command;
  if (sees_all) view.hidden.Add(AllRemoved());
  if (!sees_all || has_table_wide_changes_) {
    for (const Change& change : changes_) {
      if (change.author.command >= command) {
        view.hidden.Add(change.inserted);
        continue;
      }
      if (!sees_all) view.hidden.Add(change.removed);
      if (change.truncates) view.metadata_location.clear();
      std::ranges::copy(change.equality_deletes, std::back_inserter(view.equality_deletes));
    }
  }

  if (numbered && !base.empty() && std::ranges::count(numbered_versions_, base) == 0)
    numbered_versions_.push_back(base);
  if (numbered || view.hidden.Intersects({0, protocol::kFirstOwnRow})) view.numbered_versions = numbered_versions_;
  Describe(view);
  return view;
}

protocol::TableView PendingTable::ViewOfAllRows() {
  inserted_.FinishStream();
  protocol::TableView view{.numbered_versions = numbered_versions_, .hidden = rolled_back_};
  Describe(view);
  return view;
}

}  // namespace firn
