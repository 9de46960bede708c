#include "iceberg/ancestry.h"

#include <format>
#include <sstream>

#include "common/json.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

// The nearest ancestor that is left, where that is not the parent.
constexpr char kAncestorKey[] = "firn.ancestor-id";
// Pairs of times, between which the snapshot was main's current one.
constexpr char kPeriodsKey[] = "firn.current-between-ms";

const json& ListOf(const json& document, const char* name) {
  static const json none = json::array();
  return document.contains(name) ? document[name] : none;
}

std::string SummaryEntry(const json& snapshot, const char* key) {
  return snapshot.contains("summary") ? snapshot["summary"].value(key, "") : "";
}

std::map<int64_t, int64_t> Predecessors(const TableMetadata& table) {
  std::map<int64_t, int64_t> predecessors;
  for (const json& snapshot : ListOf(*table.document, "snapshots")) {
    const int64_t id = snapshot.at("snapshot-id");
    int64_t ancestor = 0;
    if (std::istringstream(SummaryEntry(snapshot, kAncestorKey)) >> ancestor) {
      predecessors[id] = ancestor;
    } else if (const json parent = snapshot.value("parent-snapshot-id", json()); !parent.is_null()) {
      predecessors[id] = parent;
    }
  }
  return predecessors;
}

std::optional<int64_t> FindAncestor(const std::map<int64_t, int64_t>& predecessors, int64_t id, const auto& is_wanted) {
  // The steps are bounded, since damaged metadata may have a cycle.
  for (size_t steps = 0; steps < predecessors.size() && predecessors.contains(id); ++steps) {
    id = predecessors.at(id);
    if (is_wanted(id)) return id;
  }
  return std::nullopt;
}

}  // namespace

void PreserveAncestry(const TableMetadata& table, json& next) {
  if (!next.contains("snapshots")) return;
  std::map<int64_t, json*> kept;
  for (json& snapshot : next["snapshots"]) kept[snapshot.at("snapshot-id")] = &snapshot;
  const auto is_kept = [&](int64_t id) { return kept.contains(id); };

  const std::map<int64_t, int64_t> predecessors = Predecessors(table);
  for (const auto& [id, predecessor] : predecessors) {
    if (!is_kept(id) || is_kept(predecessor)) continue;
    if (const auto ancestor = FindAncestor(predecessors, id, is_kept))
      (*kept[id])["summary"][kAncestorKey] = std::to_string(*ancestor);
  }

  const json& log = ListOf(*table.document, "snapshot-log");
  const size_t trimmed = log.size() - ListOf(next, "snapshot-log").size();
  for (size_t i = 0; i < trimmed && i + 1 < log.size(); ++i) {
    const int64_t id = log[i].at("snapshot-id");
    if (!is_kept(id)) continue;
    const std::string earlier = SummaryEntry(*kept[id], kPeriodsKey);
    (*kept[id])["summary"][kPeriodsKey] =
        std::format("{}{}{} {}", earlier, earlier.empty() ? "" : " ", log[i].at("timestamp-ms").get<int64_t>(),
                    log[i + 1].at("timestamp-ms").get<int64_t>());
  }
}

bool DescendsFrom(const TableMetadata& table, int64_t snapshot_id, int64_t ancestor_id) {
  return snapshot_id == ancestor_id ||
         FindAncestor(Predecessors(table), snapshot_id, [&](int64_t id) { return id == ancestor_id; }).has_value();
}

// Uses "snapshot-log" and not the snapshots' own timestamps, so that a rollback counts and a commit to a branch does
// not.
std::optional<int64_t> CurrentAt(const TableMetadata& table, int64_t timestamp_ms) {
  const json& log = ListOf(*table.document, "snapshot-log");
  for (auto entry = log.rbegin(); entry != log.rend(); ++entry) {
    if (entry->at("timestamp-ms") <= timestamp_ms) return entry->at("snapshot-id").get<int64_t>();
  }
  for (const json& snapshot : ListOf(*table.document, "snapshots")) {
    std::istringstream periods(SummaryEntry(snapshot, kPeriodsKey));
    for (int64_t start = 0, end = 0; periods >> start >> end;) {
      if (start <= timestamp_ms && timestamp_ms < end) return snapshot.at("snapshot-id").get<int64_t>();
    }
  }
  return std::nullopt;
}

}  // namespace firn::iceberg
