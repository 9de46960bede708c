#include "iceberg/metadata_lists.h"

#include <algorithm>
#include <format>

#include "common/json.h"
#include "iceberg/limits.h"

namespace firn::iceberg {

using nlohmann::json;

const json* DesignList::Find(const json& entries, int32_t wanted) const {
  const auto found = std::ranges::find_if(entries, [&](const json& one) { return one.at(id) == wanted; });
  return found != entries.end() ? &*found : nullptr;
}

const json& DesignList::Chosen(const json& document) const {
  const json* found = Find(document.at(member), document.at(chosen));
  if (found == nullptr) throw std::runtime_error(std::format("its {} names no entry", chosen));
  return *found;
}

bool IsSameDesign(const json& a, const json& b) {
  return a.at("fields") == b.at("fields") &&
         a.value(kIdentifierFields, json::array()) == b.value(kIdentifierFields, json::array());
}

int32_t Intern(json& entries, const char* id_key, json entry, int32_t least_id) {
  int32_t next_id = least_id;
  for (const json& known : entries) {
    if (IsSameDesign(known, entry)) return known.at(id_key);
    next_id = std::max(next_id, CheckedSum(known.at(id_key).get<int32_t>(), 1));
  }
  entry[id_key] = next_id;
  entries.push_back(std::move(entry));
  return next_id;
}

void TrimLog(json& log, const std::function<bool(const json&)>& is_expired) {
  const auto last = std::find_if(log.rbegin(), log.rend(), is_expired);
  if (last != log.rend()) log.erase(log.begin(), last.base());
}

void EraseOfSnapshots(json& list, const std::set<int64_t>& snapshots) {
  std::erase_if(list.get_ref<json::array_t&>(),
                [&](const json& entry) { return snapshots.contains(entry.at("snapshot-id")); });
}

void EraseSnapshots(json& document, const std::set<int64_t>& snapshots) {
  for (const char* list : {"snapshots", kStatisticsLists[0], kStatisticsLists[1]}) {
    if (document.contains(list)) EraseOfSnapshots(document[list], snapshots);
  }
  TrimLog(document["snapshot-log"], [&](const json& entry) { return snapshots.contains(entry.at("snapshot-id")); });
}

}  // namespace firn::iceberg
