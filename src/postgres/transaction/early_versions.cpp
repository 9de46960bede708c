#include "postgres/transaction/early_versions.h"

#include <vector>

#include "postgres/catalog/owner.h"
#include "postgres/catalog/records.h"
#include "postgres/client/engine_call.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

struct EarlyVersion {
  Oid relid;
  std::string location;
  Oid role;  // That ran the statement.
};

std::vector<EarlyVersion> early_versions;

// The role that commits may have no user mapping for the store, so this switches to the role that ran the statement. No
// SQL runs as that role. After an error, the abort switches back.
std::optional<protocol::TableVersion> WriteNumbered(const EarlyVersion& early) {
  Oid role = InvalidOid;
  int context = 0;
  GetUserIdAndSecContext(&role, &context);
  SetUserIdAndSecContext(early.role, context | SECURITY_LOCAL_USERID_CHANGE);
  auto version = AskEngine(protocol::NumberVersionRequest{early.location}, FileTag());
  SetUserIdAndSecContext(role, context);
  return version;
}

}  // namespace

void NoteEarlyVersion(Oid relid, const std::string& location) {
  early_versions.push_back({relid, location, GetUserId()});
}

bool HasEarlyVersions() { return !early_versions.empty(); }

void ForgetEarlyVersions() { early_versions.clear(); }

void NumberEarlyVersions() {
  for (const EarlyVersion& early : std::exchange(early_versions, {})) {
    // It may have been rolled back, dropped with its table, or followed by another version.
    const std::optional<MetadataPointer> pointer = FindPointer(early.relid, SnapshotSelf);
    if (!pointer || pointer->metadata_location != early.location) continue;
    if (const auto version = WriteNumbered(early)) {
      DiscardOnAbort(version->new_files);
      MovePointer(early.relid, *pointer, *version, /*removed_rows=*/false);
    }
  }
}

}  // namespace firn
