#include "iceberg/thinning.h"

#include <algorithm>
#include <set>

#include "common/json.h"
#include "common/numbers.h"
#include "common/url.h"
#include "iceberg/metadata_text.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

constexpr char kOmittedKey[] = "firn.omitted-history";

constexpr int64_t kLeastSavedBytes = 16 << 10;
// Every 64th file keeps what the last 64 versions added, so that restoring a long history reads few files.
constexpr int64_t kLongStride = 64;

// The entry of "metadata-log" for the file that a thinned one leads to.
const json& EarlierFileFor(const TableMetadata& table, const json& log) {
  if (VersionNumberOf(table.path).value_or(1) % kLongStride != 0 || std::ssize(log) < kLongStride) return log.back();
  // What was added since is told by its time, and only our own commits' times never run backwards.
  const auto is_ours = [](const json& entry) { return FileTag::Of(entry.value("metadata-file", "")).has_value(); };
  return std::all_of(log.end() - kLongStride, log.end(), is_ours) ? *(log.end() - kLongStride) : log.back();
}

std::set<int64_t> NamedSnapshots(const TableMetadata& table) {
  std::set<int64_t> named;
  for (const auto& [name, ref] : table.Refs()) named.insert(ref.snapshot_id);
  return named;
}

// Pairs of a first and a last number. There are few, since expiry leaves few gaps.
json ToRanges(std::vector<int64_t> numbers) {
  if (!std::ranges::is_sorted(numbers)) std::ranges::sort(numbers);
  json ranges = json::array();
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && Int128{numbers[last + 1]} - numbers[last] <= 1) ++last;
    ranges.push_back({numbers[first], numbers[last]});
  }
  return ranges;
}

bool IsInRanges(int64_t number, const json& ranges) {
  return std::ranges::any_of(ranges, [&](const json& range) { return range.at(0) <= number && number <= range.at(1); });
}

// Collects a thinned file's history from the earlier files, newest first.
class Restoration {
 public:
  explicit Restoration(json stored, json omitted) : whole_(std::move(stored)), omitted_(std::move(omitted)) {
    for (const json& snapshot : whole_["snapshots"]) known_.insert(snapshot.at("snapshot-id").get<int64_t>());
    snapshots_wanted_ = known_.size() + omitted_.at("snapshots").get<size_t>();
    log_.assign(whole_["snapshot-log"].rbegin(), whole_["snapshot-log"].rend());
    log_wanted_ = log_.size() + omitted_.at("log-entries").get<size_t>();
  }

  json Run(const ReadSibling& read) && {
    std::set<std::string> visited;  // Damaged files may lead in a circle.
    std::string name = omitted_.at("earlier-file");
    while ((known_.size() < snapshots_wanted_ || log_.size() < log_wanted_) && visited.insert(name).second) {
      const std::optional<json> earlier = name.find('/') == std::string::npos ? read(name) : std::nullopt;
      if (!earlier || earlier->value("table-uuid", "") != whole_.value("table-uuid", "")) break;
      TakeFrom(*earlier);
      if (!IsThinned(*earlier)) break;
      name = earlier->at(kOmittedKey).at("earlier-file");
    }
    std::ranges::stable_sort(whole_["snapshots"].get_ref<json::array_t&>(), {},
                             [](const json& snapshot) { return snapshot.value("sequence-number", int64_t{0}); });
    whole_["snapshot-log"] = json::array_t(log_.rbegin(), log_.rend());
    return std::move(whole_);
  }

 private:
  void TakeFrom(const json& earlier) {
    // An earlier file may also have snapshots that expired before this version.
    for (const json& snapshot : earlier.value("snapshots", json::array())) {
      if (!IsInRanges(snapshot.value("sequence-number", int64_t{0}), omitted_.at("sequence-numbers"))) continue;
      if (known_.insert(snapshot.at("snapshot-id").get<int64_t>()).second) whole_["snapshots"].push_back(snapshot);
    }
    // The two logs overlap if entries share a millisecond, or if this version added none.
    const json log = earlier.value("snapshot-log", json::array());
    auto entry = log_.empty() ? log.end() : std::find(log.begin(), log.end(), log_.back());
    while (entry != log.begin() && log_.size() < log_wanted_) log_.push_back(*--entry);
  }

  json whole_;
  const json omitted_;
  std::set<int64_t> known_;
  json::array_t log_;  // Newest first.
  size_t snapshots_wanted_ = 0;
  size_t log_wanted_ = 0;
};

}  // namespace

std::optional<ThinnedVersion> Thin(const TableMetadata& table) {
  const json& fields = table.document.table_fields();
  if (!fields.contains("metadata-log") || fields["metadata-log"].empty()) return std::nullopt;
  const json& files = fields["metadata-log"];
  const json& earlier = EarlierFileFor(table, files);
  const int64_t since = earlier.at("timestamp-ms");
  const HistoryEntries history = table.document.History();
  json thinned = {{"snapshots", json::array()}, {"snapshot-log", json::array()}};
  thinned["metadata-log"].push_back(files.back());
  for (const auto& [name, value] : fields.items()) {
    if (!thinned.contains(name)) thinned[name] = value;
  }

  int64_t saved_bytes = (std::ssize(files) - 1) * std::ssize(table.path);  // About.
  std::set<int64_t> named = NamedSnapshots(table);
  const int64_t log_since = history.log.empty() ? since : std::min(since, history.log.back().timestamp_ms);
  for (const HistoryEntry& entry : history.log) {
    if (entry.timestamp_ms < log_since && thinned["snapshot-log"].empty()) {
      saved_bytes += std::ssize(entry.text);
      continue;
    }
    thinned["snapshot-log"].push_back(json::parse(entry.text));
    named.insert(entry.snapshot_id);
  }
  std::vector<int64_t> omitted;
  for (const HistoryEntry& entry : history.snapshots) {
    if (entry.timestamp_ms >= since || named.contains(entry.snapshot_id)) {
      thinned["snapshots"].push_back(json::parse(entry.text));
      continue;
    }
    saved_bytes += std::ssize(entry.text);
    omitted.push_back(entry.sequence);
  }
  if (saved_bytes < kLeastSavedBytes) return std::nullopt;

  thinned[kOmittedKey] = {{"earlier-file", FileNameOf(earlier.value("metadata-file", ""))},
                          {"log-entries", history.log.size() - thinned["snapshot-log"].size()},
                          {"snapshots", omitted.size()}};
  thinned[kOmittedKey]["sequence-numbers"] = ToRanges(std::move(omitted));
  std::string text = ToMetadataText(thinned.dump());
  if (saved_bytes < std::ssize(text)) return std::nullopt;
  return ThinnedVersion{std::move(text), saved_bytes};
}

std::vector<Snapshot> UnnamedSnapshots(const TableMetadata& table) {
  const std::set<int64_t> named = NamedSnapshots(table);
  std::vector<Snapshot> snapshots = table.Snapshots();
  std::erase_if(snapshots, [&](const Snapshot& snapshot) { return named.contains(snapshot.id); });
  return snapshots;
}

bool IsThinned(const json& stored) { return stored.contains(kOmittedKey); }

Document OpenDocument(json stored, ReadSibling read) {
  if (!IsThinned(stored)) return Document(std::move(stored));
  json omitted = std::move(stored[kOmittedKey]);
  stored.erase(kOmittedKey);  // A version that is made from this one has its whole history.
  return {stored, [stored, omitted = std::move(omitted), read = std::move(read)] {
            return Restoration(stored, omitted).Run(read);
          }};
}

}  // namespace firn::iceberg
