#include "postgres/table/remote_table.h"

#include "common/text.h"
#include "common/url.h"
#include "iceberg/values/version_address.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/credentials.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/table/refs.h"
#include "postgres/table/statement_context.h"

namespace firn {
namespace {

constexpr char kPublishingTag[] = "move";  // Any reader may publish, even one on a standby, which has no FileTag.

std::map<Oid, RemoteState> remote_states;

const ForeignServer& ServerOf(const OptionList& options) { return CatalogServerNamed(options.Get(kCatalogOption)); }

// The catalog says where the files go, so whoever chose the catalog must be allowed to name that place.
void CheckServerMayWrite(const ForeignServer& server, const std::string& folder) {
  if (MayWrite(server.owner, folder)) return;
  throw Error(
      sqlstate::kInsufficientPrivilege, "permission denied to write to the catalog's folder " + Quoted(folder), {},
      "The owner of the foreign server needs the role firn_write, or pg_write_server_files for a local folder.");
}

protocol::DescribedTable DescribeVersion(const ForeignServer& server, protocol::RemoteVersion version) {
  if (!version.credentials.empty())
    UseVendedCredentials({version.folder, ToUtf8(server.servername), std::exchange(version.credentials, {})});
  const bool is_staged = version.metadata_location.empty();
  if (is_staged) CheckServerMayWrite(server, version.folder);
  protocol::DescribedTable table =
      AskEngine(protocol::DescribeRemoteRequest{std::move(version)}, is_staged ? FileTag() : "");
  table.version.adds_outside_files = MayReadLocalFiles(server.owner) && MayReadUrls(server.owner);
  return table;
}

RemoteState StateFor(protocol::CatalogEntry entry, protocol::DescribedTable table) {
  const protocol::TableVersion& version = table.version;
  return {std::move(entry),
          iceberg::IsDraft(version.metadata_location) ? "" : version.metadata_location,
          {version.metadata_location, version.rows, version.bytes, 0, version.adds_outside_files ? 1 : 0},
          std::move(table.design),
          GetCurrentStatementStartTimestamp()};
}

// Returns whether the rows of a move that has committed here were still waiting on their branch.
bool PublishStagedMove(Oid relid, const protocol::CatalogEntry& entry, const std::string& version) {
  const std::optional<protocol::StagedRows> staged = FindStagedMove(relid);
  if (!staged || FindBranch(version, staged->branch).value_or(TableRef{}).snapshot_id != staged->snapshot_id)
    return false;
  const auto outcome =
      AskEngine(protocol::RemoteCommitRequest{.entry = entry, .base = version, .staged = staged}, kPublishingTag);
  if (!outcome.failure) return true;
  throw Error(
      outcome.failure->code,
      "could not publish the rows that were last moved to " + TableName(relid) + ": " + outcome.failure->message,
      outcome.failure->detail + " They are safe on its branch " + Quoted(staged->branch) + ".",
      "The next query by a role that may write to the catalog publishes them.");
}

RemoteState LoadState(Oid relid) {
  const OptionList options = OptionList::Of(relid);
  const ForeignServer& server = ServerOf(options);
  const protocol::CatalogEntry entry = CatalogEntryOf(server, options);
  const Definition definition = FindDefinition(relid).value();
  while (true) {
    protocol::DescribedTable table = DescribeVersion(server, AskEngine(protocol::LoadRemoteRequest{entry}, {}));
    if (table.uuid != definition.uuid || table.version.folder != definition.folder) {
      throw Error(sqlstate::kNotInPrerequisiteState,
                  "the catalog has another table, or another location, under the name of " + TableName(relid), {},
                  "To use that one, drop this table and create it again. Dropping it changes nothing in the catalog.");
    }
    if (!PublishStagedMove(relid, entry, table.version.metadata_location)) return StateFor(entry, std::move(table));
  }
}

bool CanRead(const iceberg::Schema& ours, const iceberg::Schema& theirs) {
  return std::ranges::all_of(ours, [&](const iceberg::Field& field) {
    const auto other = std::ranges::find(theirs, field.id, &iceberg::Field::id);
    return other != theirs.end() && iceberg::TypeName(other->type) == iceberg::TypeName(field.type) &&
           (other->required || !field.required) && CanRead(field.type.fields, other->type.fields);
  });
}

[[noreturn]] void RefuseChangedColumns(const TableLayout& layout) {
  const bool is_partition = Pg(get_rel_relispartition, layout.relid);
  throw Error(
      sqlstate::kNotInPrerequisiteState,
      "the columns of table " + TableName(layout.relid) + " have changed in its catalog",
      is_partition ? "A partition has its parent's columns, so it must be detached until both have changed." : "",
      std::format("Setting any option follows them, such as ALTER TABLE {} SET (read_only = {}).",
                  QualifiedName(layout.relid), layout.options.is_read_only));
}

Error ChangedMeanwhile(Oid relid) {
  return ConcurrentUpdate("Table " + TableName(relid) +
                          " has changed in its catalog since this transaction began to use it.");
}

// Then this transaction's DDL has made the columns what they are.
bool HasDraft(Oid relid) { return iceberg::IsDraft(NewestPointer(relid).metadata_location); }

}  // namespace

RemoteState& RemoteStateOf(Oid relid) {
  const auto known = remote_states.find(relid);
  if (known != remote_states.end() && (known->second.is_kept || IsolationUsesXactSnapshot() ||
                                       known->second.statement == GetCurrentStatementStartTimestamp())) {
    return known->second;
  }
  RemoteState state = LoadState(relid);
  state.is_written = known != remote_states.end() && known->second.is_written;
  if (state.is_written && !HaveSameFields(known->second.design.schema, state.design.schema))
    throw ChangedMeanwhile(relid);
  return remote_states.insert_or_assign(relid, std::move(state)).first->second;
}

std::map<Oid, RemoteState>& RemoteStates() { return remote_states; }

void ExpireRemoteState(Oid relid) {
  if (const auto known = remote_states.find(relid); known != remote_states.end()) known->second.statement = 0;
}

void ReleaseRemoteState(Oid relid) {
  RemoteState& state = remote_states.at(relid);
  const std::optional<MetadataPointer> stored = FindPointer(relid, SnapshotSelf);
  if (state.is_move || IsAlteringTable() || !stored || !stored->metadata_location.empty()) return;
  state.is_kept = false;
  state.statement = 0;
}

void RequireNewestRemoteState(Oid relid) {
  const auto known = remote_states.find(relid);
  if (known == remote_states.end() || known->second.base.empty() || known->second.is_move) return;
  if (!known->second.is_kept && !IsolationUsesXactSnapshot()) return ExpireRemoteState(relid);
  if (LoadState(relid).base != known->second.base) throw ChangedMeanwhile(relid);
}

void ForgetRemoteStates() {
  remote_states.clear();
  ForgetVendedCredentials();
}

protocol::DescribedTable LoadRemoteTable(const OptionList& options) {
  const ForeignServer& server = ServerOf(options);
  return DescribeVersion(server, AskEngine(protocol::LoadRemoteRequest{CatalogEntryOf(server, options)}, {}));
}

protocol::DescribedTable CreateRemoteTable(const TableLayout& layout, const iceberg::TableDesign& design) {
  const OptionList options = OptionList::Of(layout.relid);
  const ForeignServer& server = ServerOf(options);
  const protocol::CreateRemoteRequest request{CatalogEntryOf(server, options), design, options.Get("location")};
  protocol::DescribedTable table = DescribeVersion(server, AskEngine(request, {}));
  RemoteState& state = remote_states[layout.relid] = StateFor(request.entry, table);
  state.is_kept = state.is_followed = true;
  return table;
}

void CheckMayReadRemote(const TableLayout& layout) {
  // While ALTER TABLE runs, the layout is ahead of the stored definition.
  if (HasDraft(layout.relid) ||
      CanRead(FindDefinition(layout.relid)->schema, RemoteStateOf(layout.relid).design.schema))
    return;
  RefuseChangedColumns(layout);
}

void CheckMayWriteRemote(const TableLayout& layout) {
  if (layout.options.is_read_only) {
    throw Error(sqlstate::kNotInPrerequisiteState, "table " + TableName(layout.relid) + " is read-only",
                "A table that is restored from a dump starts so, since its catalog has its rows already.",
                "To write to it, run ALTER TABLE " + QualifiedName(layout.relid) + " SET (read_only = false).");
  }
  RemoteState& state = RemoteStateOf(layout.relid);
  state.is_kept = true;
  if (state.may_write) return;
  CheckServerMayWrite(CatalogServerNamed(layout.options.catalog), layout.definition.folder);
  if (!HasDraft(layout.relid) && !HaveSameFields(FindDefinition(layout.relid)->schema, state.design.schema))
    RefuseChangedColumns(layout);
  state.is_written = state.may_write = true;
}

bool HaveSameFields(const iceberg::Schema& a, const iceberg::Schema& b) {
  const auto has_same_name = [&](const iceberg::Field& field) { return FindField(b, field.id)->name == field.name; };
  return CanRead(a, b) && CanRead(b, a) && std::ranges::all_of(a, has_same_name);
}

}  // namespace firn
