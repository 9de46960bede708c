#include "postgres/transaction/new_snapshot.h"

#include <algorithm>

#include "postgres/buffer/flush.h"
#include "postgres/catalog/owner.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// Copy-on-write would move rows that others have locked, with no record of where to. Compaction does that work.
constexpr int32_t kNeverRewrite = 100;

void AddNewFiles(std::vector<iceberg::DataFile> files, iceberg::FileChanges& changes) {
  for (iceberg::DataFile& file : files) {
    DiscardOnAbort({file.path});
    changes.added.push_back(std::move(file));
  }
}

void AddRemovals(const TableLayout& layout, const MetadataPointer& pointer, protocol::TableView view,
                 iceberg::FileChanges& changes) {
  if (changes.remove_all || (view.tombstones.empty() && !view.hidden.Intersects({0, protocol::kFirstOwnRow}))) return;
  view.metadata_location = view.newest_location = pointer.metadata_location;
  view.refuses_outside_files = pointer.refuses_outside_files();
  auto removals =
      AskEngine(protocol::FinalFilesRequest{std::move(view), layout.schema(), kNeverRewrite}, FileTag()).changes;
  AddNewFiles(std::move(removals.added), changes);
  changes.removed = std::move(removals.removed);
  changes.expected = std::move(removals.expected);
}

}  // namespace

std::string PublishSnapshot(Relation table, NewSnapshot next) {
  const Oid relid = RelationGetRelid(table);
  const MetadataPointer pointer = NewestPointer(relid);
  SharedLayout layout;
  std::optional<Flush> flush;
  if (next.flush) {
    layout = DeriveLayout(table, RelationGetDescr(table));
    flush.emplace(table, *layout, next.flush->snapshot, pointer);
    // The buffer has the first rows of a large insert, and a scan should return a load in its order.
    const auto own_files = std::ssize(next.files.added);
    AddNewFiles(flush->WriteRows(next.flush->due), next.files);
    std::ranges::rotate(next.files.added, next.files.added.begin() + own_files);
    next.flush->removals.tombstones = flush->tombstones();
    AddRemovals(*layout, pointer, std::move(next.flush->removals), next.files);
  }

  std::string location = pointer.metadata_location;
  if (!next.files.empty()) {
    protocol::TableVersion version = AskEngine(
        protocol::CommitRequest{OnBranch(location, next.branch), std::move(next.files), next.is_draft}, FileTag());
    DiscardOnAbort(version.new_files);
    version.adds_outside_files = next.adopts_files;
    MovePointer(relid, pointer, version, next.removes_rows);
    location = version.metadata_location;
  }
  if (flush) flush->RemoveFromHeap();
  return location;
}

}  // namespace firn
