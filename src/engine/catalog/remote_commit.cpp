#include "engine/catalog/remote_commit.h"

#include <thread>

#include "common/text.h"
#include "engine/catalog/remote_tables.h"
#include "engine/catalog/rest_catalog.h"
#include "iceberg/commit.h"
#include "iceberg/metadata_lists.h"
#include "iceberg/remote_commit.h"
#include "iceberg/updates.h"

namespace firn::engine {
namespace {

using iceberg::kMainBranch;
using nlohmann::json;

constexpr int kMostConflicts = 12;
constexpr int kMostSends = 6;
constexpr std::chrono::milliseconds kFirstCommitPause(20);
constexpr std::chrono::milliseconds kLongestCommitPause(1000);
// Staged rows must not expire by the table's own rule for refs.
constexpr int64_t kStagingBranchAgeMs = int64_t{100} * 365 * 24 * 3600 * 1000;

// One request, made for one version of the table.
struct Attempt {
  iceberg::SharedMetadata base;  // Null for a new table.
  json requirements = json::array();
  json updates = json::array();
  json design;  // The table's fields once it has landed.
  std::optional<int64_t> snapshot_id;
  std::vector<std::string> files;  // Its manifests and manifest list.
};

enum class Fate : uint8_t {
  kLanded,
  kOvertaken,  // It has not landed, and its requirements can no longer hold.
  kOpen,       // It has not landed, but a copy that is under way still could.
  kUnknown,
};

bool Holds(const iceberg::TableMetadata& table, const json& requirements) try {
  iceberg::CheckRequirements(&table, requirements);
  return true;
} catch (const Error& error) {
  if (error.code != sqlstate::kSerializationFailure) throw;
  return false;
}

void Extend(json& list, const json& more) { list.insert(list.end(), more.begin(), more.end()); }

class RemoteCommitter {
 public:
  RemoteCommitter(Job& job, const protocol::RemoteCommitRequest& request)
      : job_(job), store_(job.engine.metadata), request_(request), catalog_(RestCatalog::For(request.entry.catalog)) {}

  // Returns the id of the new snapshot, or 0.
  int64_t Run() {
    for (int conflicts = 0; conflicts < kMostConflicts; ++conflicts) {
      const Attempt attempt = Prepare();
      if (attempt.updates.empty() || Send(attempt)) return attempt.snapshot_id.value_or(0);
      if (!attempt.base)
        throw catalog_.FailureOf({.status = 409}, {CatalogAction::kCreate, DescriptionOf(request_.entry)});
      Pause(conflicts);
    }
    throw ConcurrentUpdate("Other commits to " + DescriptionOf(request_.entry) + " kept coming first.");
  }

  bool is_in_doubt() const { return is_in_doubt_; }

 private:
  iceberg::SharedMetadata Latest() const { return store_.Table(LoadRemote(request_.entry).metadata_location); }

  // With jitter, so that two writers do not keep meeting.
  void Pause(int round) const {
    const auto longest = std::min(kFirstCommitPause * (1 << round), kLongestCommitPause);
    std::this_thread::sleep_for(longest / 2 + longest * static_cast<unsigned char>(RandomBytes(1)[0]) / 512);
    job_.CheckCancelled();
  }

  Attempt Prepare() const {
    Attempt attempt{request_.base.empty() ? nullptr : Latest()};
    iceberg::TableMetadata table = WithNewDesign(attempt);
    iceberg::FileChanges changes = request_.changes;
    if (request_.staged) {
      const std::string& branch = request_.staged->branch;
      const auto refs = table.Refs();
      if (!refs.contains(branch) || refs.at(branch).snapshot_id != request_.staged->snapshot_id) return attempt;
      changes.added = FilesAddedBy(table.At(table.FindSnapshot(request_.staged->snapshot_id)));
      // One commit both appends them and removes the branch, so they are appended once.
      attempt.requirements.push_back(iceberg::RefRequirement(table, branch));
      attempt.updates.push_back({{"action", "remove-snapshot-ref"}, {"ref-name", branch}});
    }
    if (!changes.empty()) AddSnapshot(table, std::move(changes), attempt);
    return attempt;
  }

  iceberg::TableMetadata WithNewDesign(Attempt& attempt) const {
    const auto draft = request_.draft.empty() ? nullptr : store_.Table(request_.draft);
    if (!attempt.base) {
      attempt.requirements.push_back({{"type", "assert-create"}});
      attempt.design = draft->document.table_fields();
      attempt.updates = iceberg::DesignUpdates(iceberg::DocumentOfNoTable(), attempt.design);
      return *draft;
    }
    // Rows that were written for one schema may not suit another: it may have a new required column, say.
    const auto seen = store_.Table(request_.base);
    attempt.requirements = iceberg::DesignRequirements(seen->document.table_fields(), /*whole=*/draft != nullptr);
    if (!Holds(*attempt.base, attempt.requirements))
      throw ConcurrentUpdate("Another engine has altered or replaced " + DescriptionOf(request_.entry) + ".");
    const auto head = [](const iceberg::TableMetadata& table) { return table.current ? table.current->id : 0; };
    if (request_.changes.remove_all && head(*seen) != head(*attempt.base))
      throw ConcurrentUpdate("Another engine has committed to " + DescriptionOf(request_.entry) +
                             " since it was truncated.");
    if (!draft) return *attempt.base;
    attempt.updates = iceberg::DesignUpdates(seen->document.table_fields(), draft->document.table_fields());
    attempt.design = iceberg::ApplyUpdates(*attempt.base->document, attempt.updates);
    return iceberg::TableMetadata::Parse(attempt.base->path, attempt.design);
  }

  std::vector<iceberg::DataFile> FilesAddedBy(const iceberg::TableMetadata& version) const {
    std::vector<iceberg::DataFile> added;
    const auto manifests = store_.Manifests(version);
    for (const iceberg::ManifestFile& manifest : *manifests) {
      if (manifest.sequence != version.current->sequence) continue;
      for (const iceberg::SharedFile& file : store_.Files(manifest)) {
        if (file->snapshot_id != version.current->id) continue;
        iceberg::DataFile& copy = added.emplace_back(*file);
        copy.first_row_id = copy.snapshot_id = copy.sequence = copy.file_sequence = std::nullopt;
      }
    }
    return added;
  }

  void AddSnapshot(const iceberg::TableMetadata& table, iceberg::FileChanges changes, Attempt& attempt) const {
    const iceberg::PreparedSnapshot next =
        iceberg::PrepareSnapshot(store_, table, std::move(changes), job_.Namer(table.folder));
    for (const iceberg::NewFile& file : next.files) job_.RecordNewFile(attempt.files.emplace_back(file.path));
    job_.engine.io.Write(next.files);
    const json& fields = next.table.document.table_fields();
    attempt.snapshot_id = next.table.current->id;

    // Its manifests may need a spec with no fields, by an id that nobody else may take first.
    const json spec_updates = iceberg::DesignUpdates(table.document.table_fields(), fields);
    Extend(attempt.updates, spec_updates);
    attempt.updates.push_back(
        {{"action", "add-snapshot"}, {"snapshot", next.table.document.FindSnapshot(*attempt.snapshot_id)}});
    const bool stages = !request_.staging_branch.empty();
    json ref = fields.at("refs").at(kMainBranch);
    if (stages) ref["max-ref-age-ms"] = kStagingBranchAgeMs;
    ref.update({{"action", "set-snapshot-ref"}, {"ref-name", stages ? request_.staging_branch : kMainBranch}});
    attempt.updates.push_back(std::move(ref));
    if (!attempt.base) return;
    if (!spec_updates.empty())
      Extend(attempt.requirements, iceberg::DesignRequirements(attempt.base->document.table_fields(), /*whole=*/true));
    attempt.requirements.push_back(iceberg::RefRequirement(*attempt.base, kMainBranch));
    if (stages) attempt.requirements.push_back(iceberg::RefRequirement(*attempt.base, request_.staging_branch));
  }

  // Returns false if another commit came first. Its requirements let at most one copy of a request land, so one that
  // got no answer is sent again as it is.
  bool Send(const Attempt& attempt) {
    job_.CheckCancelled();
    job_.KeepNewFiles();
    const json body = {{"requirements", attempt.requirements}, {"updates", attempt.updates}};
    HttpResponse response;
    for (int sends = 0; sends < kMostSends; ++sends) {
      if (sends > 0) Pause(sends);
      response = catalog_.Commit(request_.entry, body);
      if (response.status == 200 || response.status == 204) return true;
      is_in_doubt_ |= response.IsTransient() && response.was_sent && response.status != 429;
      if (response.IsTransient() && !is_in_doubt_) continue;
      // A proxy may have repeated the request, so even a conflict can be one with ourselves.
      const Fate fate = FateOf(attempt);
      is_in_doubt_ |= fate == Fate::kUnknown && response.status == 409;
      if (fate == Fate::kLanded) return true;
      if (is_in_doubt_ && fate != Fate::kOvertaken) continue;
      is_in_doubt_ = false;
      DiscardFiles(job_.engine, attempt.files);
      if (fate == Fate::kOvertaken || response.status == 409) return false;
      break;
    }
    if (!is_in_doubt_ && response.IsTransient()) DiscardFiles(job_.engine, attempt.files);
    throw catalog_.FailureOf(
        response, {attempt.base ? CatalogAction::kCommit : CatalogAction::kCreate, DescriptionOf(request_.entry)});
  }

  Fate FateOf(const Attempt& attempt) const try {
    const auto latest = Latest();
    if (!attempt.base)
      return latest->uuid == attempt.design.at("table-uuid").get<std::string>() ? Fate::kLanded : Fate::kOvertaken;
    if (!attempt.snapshot_id) {
      const json still_to_do = iceberg::DesignUpdates(latest->document.table_fields(),
                                                      iceberg::ApplyUpdates(*latest->document, attempt.updates));
      if (still_to_do.empty()) return Fate::kLanded;
      return Holds(*latest, attempt.requirements) ? Fate::kOpen : Fate::kOvertaken;
    }
    if (latest->FindSnapshot(*attempt.snapshot_id) || latest->IsAncestor(*attempt.snapshot_id, latest->current))
      return Fate::kLanded;
    if (Holds(*latest, attempt.requirements)) {
      // A commit to another branch has taken our sequence number.
      return latest->last_sequence != attempt.base->last_sequence && attempt.base->current ? Fate::kOvertaken
                                                                                           : Fate::kOpen;
    }
    // Our snapshot could have landed and expired since. It has not if main's history goes back to where we began.
    const std::vector<iceberg::Snapshot> line = latest->Ancestry(latest->current);
    const bool is_unbroken = attempt.base->current ? latest->IsAncestor(attempt.base->current->id, latest->current)
                                                   : line.empty() || !line.back().parent_id;
    return is_unbroken || !is_in_doubt_ ? Fate::kOvertaken : Fate::kUnknown;
  } catch (const Error& error) {
    return !attempt.base && error.code == sqlstate::kUndefinedTable ? Fate::kOpen : Fate::kUnknown;
  }

  Job& job_;
  iceberg::MetadataStore& store_;
  const protocol::RemoteCommitRequest& request_;
  RestCatalog& catalog_;
  bool is_in_doubt_ = false;  // A request that we have sent may have landed, or may yet.
};

}  // namespace

protocol::RemoteCommitRequest::Reply CommitRemotely(Job& job, const protocol::RemoteCommitRequest& request) {
  RemoteCommitter committer(job, request);
  try {
    return {.snapshot_id = committer.Run()};
  } catch (...) {
    DiscardFiles(job.engine, job.NewFiles());  // Those of a request that was never sent.
    return {CurrentError(), committer.is_in_doubt()};
  }
}

}  // namespace firn::engine
