#include "iceberg/remote_commit.h"

#include "common/json.h"
#include "iceberg/metadata_lists.h"

namespace firn::iceberg {

using nlohmann::json;

json DesignUpdates(const json& before, const json& after) {
  json updates = json::array();
  const bool is_new = !before.contains("table-uuid");
  if (is_new) updates.push_back({{"action", "assign-uuid"}, {"uuid", after.at("table-uuid")}});
  if (is_new || before.at("format-version") != after.at("format-version"))
    updates.push_back({{"action", "upgrade-format-version"}, {"format-version", after.at("format-version")}});
  // A catalog numbers new entries as we do, provided that it gets each of them, in order.
  for (const DesignList* list : kDesignLists) {
    const int32_t chosen = after.at(list->chosen);
    for (const json& entry : after.at(list->member)) {
      const bool is_order_of_none = list == &kSortOrders && entry.at(list->id) == 0 && chosen != 0;
      if (!is_order_of_none && list->Find(before.at(list->member), entry.at(list->id)) == nullptr)
        updates.push_back({{"action", list->add_action}, {list->entry, entry}});
    }
    if (before.value(list->chosen, -1) != chosen)
      updates.push_back({{"action", list->choose_action}, {list->choice, chosen}});
  }
  if (is_new) updates.push_back({{"action", "set-location"}, {"location", after.at("location")}});

  json removed = before.value("properties", json::object());
  json set = after.value("properties", json::object());
  for (auto property = set.begin(); property != set.end();) {
    const bool is_same = removed.value(property.key(), json()) == property.value();
    removed.erase(property.key());
    property = is_same ? set.erase(property) : std::next(property);
  }
  if (!set.empty()) updates.push_back({{"action", "set-properties"}, {"updates", set}});
  json names = json::array();
  for (const auto& [name, value] : removed.items()) names.push_back(name);
  if (!names.empty()) updates.push_back({{"action", "remove-properties"}, {"removals", names}});
  return updates;
}

json DesignRequirements(const json& document, bool whole) {
  json requirements = json::array({{{"type", "assert-table-uuid"}, {"uuid", document.at("table-uuid")}}});
  for (const IdRequirement& id : kIdRequirements) {
    if (whole || std::string_view(id.member) == kSchemas.chosen)
      requirements.push_back({{"type", id.type()}, {id.name, document.at(id.member)}});
  }
  return requirements;
}

json RefRequirement(const TableMetadata& table, const std::string& name) {
  const auto refs = table.Refs();
  return {{"type", "assert-ref-snapshot-id"},
          {"ref", name},
          {"snapshot-id", refs.contains(name) ? json(refs.at(name).snapshot_id) : json()}};
}

}  // namespace firn::iceberg
