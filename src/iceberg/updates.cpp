#include "iceberg/updates.h"

#include <algorithm>
#include <format>
#include <map>
#include <set>

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "common/url.h"
#include "iceberg/limits.h"
#include "iceberg/metadata_lists.h"
#include "iceberg/values/schema_json.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

[[noreturn]] void RefuseUpdate(const std::string& problem) {
  throw Error(sqlstate::kInvalidParameterValue, "invalid commit: " + problem, {},
              "Load the table again, and repeat the change.");
}

// Clients recognize a failed requirement by the first words of its message, so those are the ones that they expect.
[[noreturn]] void FailRequirement(const std::string& problem) {
  throw Error(sqlstate::kSerializationFailure, "Requirement failed: " + problem);
}

void CheckRef(const TableMetadata& table, const std::string& name, const json& expected) {
  const auto refs = table.Refs();
  const json actual = refs.contains(name) ? json(refs.at(name).snapshot_id) : json();
  if (actual == expected) return;
  FailRequirement(std::format("branch or tag {} is at snapshot {}, not {}", name, actual.dump(), expected.dump()));
}

void CheckRequirement(const TableMetadata* table, const json& requirement) {
  const std::string type = requirement.at("type");
  if (type == "assert-create") {
    if (table != nullptr) FailRequirement("table already exists");
    return;
  }
  if (table == nullptr) FailRequirement("table does not exist");
  if (type == "assert-table-uuid") {
    if (AsciiLower(requirement.at("uuid").get<std::string>()) == AsciiLower(table->uuid)) return;
    FailRequirement("UUID does not match: the table of this name is now " + table->uuid);
  }
  if (type == "assert-ref-snapshot-id")
    return CheckRef(*table, requirement.at("ref"), requirement.value("snapshot-id", json()));
  for (const IdRequirement& known : kIdRequirements) {
    if (type != known.type()) continue;
    const auto actual = table->document.table_fields().at(known.member).get<int64_t>();
    const auto expected = requirement.at(known.name).get<int64_t>();
    if (actual != expected) FailRequirement(std::format("{} changed from {} to {}", known.words, expected, actual));
    return;
  }
  RefuseUpdate("there is no requirement " + Quoted(type));
}

void CollectIds(const Schema& fields, std::set<FieldId>& ids) {
  for (const Field& field : fields) {
    const bool is_map_entry = field.id == -1 && field.type.kind == Kind::kStruct;
    if (!is_map_entry && (field.id < 1 || !ids.insert(field.id).second))
      RefuseUpdate(std::format("field {} has an invalid or repeated id", Quoted(field.name)));
    CollectIds(field.type.fields, ids);
  }
}

class Updater {
 public:
  explicit Updater(json document) : document_(std::move(document)), now_(NextTimestamp(document_)) {
    for (const char* list : {"snapshots", "snapshot-log"}) document_.emplace(list, json::array());
    for (const char* object : {"refs", "properties"}) document_.emplace(object, json::object());
    for (const json& snapshot : document_["snapshots"]) snapshots_.insert(snapshot.at("snapshot-id").get<int64_t>());
    // Old tables name their main branch by this member alone.
    if (const json head = Head(); !head.is_null())
      document_["refs"].emplace(kMainBranch, json{{"snapshot-id", head}, {"type", "branch"}});
  }

  void Apply(const json& update) {
    using Action = void (Updater::*)(const json&);
    static const std::map<std::string, Action> actions = {{"assign-uuid", &Updater::AssignUuid},
                                                          {"upgrade-format-version", &Updater::UpgradeFormatVersion},
                                                          {"set-location", &Updater::SetLocation},
                                                          {"set-properties", &Updater::SetProperties},
                                                          {"remove-properties", &Updater::RemoveProperties},
                                                          {"add-snapshot", &Updater::AddSnapshot},
                                                          {"remove-snapshots", &Updater::RemoveSnapshots},
                                                          {"set-snapshot-ref", &Updater::SetRef},
                                                          {"remove-snapshot-ref", &Updater::RemoveRef}};
    const std::string action = update.at("action");
    if (const auto found = actions.find(action); found != actions.end()) return (this->*found->second)(update);
    for (const DesignList* list : kDesignLists) {
      if (action == list->add_action) return AddTo(*list, update.at(list->entry));
      if (action == list->choose_action) return Choose(*list, update.at(list->choice));
      if (list->remove_action != nullptr && action == list->remove_action)
        return RemoveFrom(*list, update.at(std::string(list->id) + "s"));
    }
    for (const std::string list : kStatisticsLists) {
      if (action == "set-" + list) return SetStatistics(list, update.at(list));
      if (action == "remove-" + list) return RemoveStatistics(list, {update.at("snapshot-id").get<int64_t>()});
    }
    throw Error(sqlstate::kFeatureNotSupported, "the update " + Quoted(action) + " is not supported");
  }

  json Finish() && {
    if (!removed_.empty()) ForgetRemovedSnapshots();
    // Only where main ends up was ever current.
    const json head = Head();
    if (head.is_null()) document_["current-snapshot-id"] = document_.at("format-version") >= 3 ? json() : json(-1);
    json& log = document_["snapshot-log"];
    if (moves_main_ && !head.is_null()) {
      const int64_t earliest = log.empty() ? 0 : log.back().at("timestamp-ms").get<int64_t>();
      const auto added = added_at_.find(head);
      const int64_t time = added != added_at_.end() ? std::min(added->second, now_) : now_;
      log.push_back({{"timestamp-ms", std::max(time, earliest)}, {"snapshot-id", head}});
    }
    CheckWhole();
    return std::move(document_);
  }

 private:
  json Head() const {
    const json head = document_.value("current-snapshot-id", json());
    return head == -1 ? json() : head;
  }

  void AssignUuid(const json& update) {
    const std::string uuid = update.at("uuid");
    if (document_.value("table-uuid", uuid) != uuid) RefuseUpdate("a table's uuid cannot change");
    document_["table-uuid"] = uuid;
  }

  void UpgradeFormatVersion(const json& update) {
    const auto version = update.at("format-version").get<int32_t>();
    if (version != 2 && version != 3) {
      throw Error(sqlstate::kFeatureNotSupported, std::format("a table cannot have format version {}", version),
                  "UPDATE and DELETE need the delete files that came with version 2.", "Use version 2 or 3.");
    }
    if (document_.at("format-version") > version) RefuseUpdate("a table's format version cannot go down");
    document_["format-version"] = version;
    document_.emplace("last-sequence-number", 0);
    if (version >= 3) document_.emplace("next-row-id", 0);
  }

  void SetLocation(const json& update) {
    const std::string location = CanonicalFolder(update.at("location").get<std::string>());
    if (!document_.emplace("location", location).second &&
        CanonicalFolder(document_["location"].get<std::string>()) != location) {
      throw Error(sqlstate::kFeatureNotSupported, "cannot change the location of a table",
                  "Its folder is what the privileges on it cover.", "Make a new table at the new location.");
    }
  }

  void SetProperties(const json& update) {
    for (const auto& [name, value] : update.at("updates").get<std::map<std::string, std::string>>())
      document_["properties"][name] = value;
  }

  void RemoveProperties(const json& update) {
    for (const auto& name : update.at("removals").get<std::vector<std::string>>()) document_["properties"].erase(name);
  }

  void Raise(const char* member, int64_t least) {
    document_[member] = std::max(document_.at(member).get<int64_t>(), least);
  }

  void CheckSource(const json& field) const {
    const auto source = field.at("source-id").get<FieldId>();
    if (source < 1 || document_.at("last-column-id") < source)
      RefuseUpdate(std::format("there is no field {}", source));
    field.at("transform").get<std::string>();
  }

  // Checks a new schema, spec or sort order, and notes the ids that it uses up.
  void Admit(const DesignList& list, json& entry) {
    if (!entry.at("fields").is_array()) RefuseUpdate("\"fields\" must be a list");
    if (&list == &kSchemas) {
      std::set<FieldId> ids = {0};
      CollectIds(SchemaFromJson(entry), ids);
      for (const json& id : entry.value(kIdentifierFields, json::array())) {
        if (!ids.contains(id)) RefuseUpdate("an identifier field is not in its schema");
      }
      entry["type"] = "struct";
      return Raise("last-column-id", *ids.rbegin());
    }
    for (json& field : entry["fields"]) {
      CheckSource(field);
      if (&list == &kSortOrders) {
        if ((field.at("direction") != "asc" && field.at("direction") != "desc") ||
            (field.at("null-order") != "nulls-first" && field.at("null-order") != "nulls-last"))
          RefuseUpdate("a sort field has an unknown direction or order of nulls");
        continue;
      }
      field.emplace("field-id", CheckedSum(document_.at("last-partition-id").get<FieldId>(), 1));
      Raise("last-partition-id", field.at("field-id").get<FieldId>());
    }
  }

  // The client's manifests may name the id that it chose, so that is kept if it is free.
  void AddTo(const DesignList& list, json entry) {
    Admit(list, entry);
    json& known = document_[list.member];
    const bool is_unsorted = &list == &kSortOrders && entry["fields"].empty();
    const int32_t least = &list == &kSortOrders && !is_unsorted ? 1 : 0;  // Order 0 is reserved for no order.
    int32_t id = is_unsorted ? 0 : entry.value(list.id, -1);
    const json* holder = list.Find(known, id);
    if (id < least || (holder != nullptr && !IsSameDesign(*holder, entry))) {
      id = Intern(known, list.id, std::move(entry), least);
    } else if (holder == nullptr) {
      entry[list.id] = id;
      known.push_back(std::move(entry));
    }
    last_added_[&list] = id;
  }

  void Choose(const DesignList& list, int32_t id) {
    if (id == -1 && last_added_.contains(&list)) id = last_added_[&list];
    if (list.Find(document_[list.member], id) == nullptr) RefuseUpdate(std::format("there is no {} {}", list.id, id));
    document_[list.chosen] = id;
  }

  void RemoveFrom(const DesignList& list, const std::set<int32_t>& ids) {
    if (ids.contains(document_.at(list.chosen))) RefuseUpdate(std::format("the {} cannot be removed", list.chosen));
    std::erase_if(document_[list.member].get_ref<json::array_t&>(),
                  [&](const json& entry) { return ids.contains(entry.at(list.id)); });
  }

  void AddSnapshot(const json& update) {
    const json& snapshot = update.at("snapshot");
    const auto id = snapshot.at("snapshot-id").get<int64_t>();
    if (removed_.contains(id) || !snapshots_.insert(id).second)
      RefuseUpdate(std::format("the table has a snapshot {} already", id));
    snapshot.at("summary").get<std::map<std::string, std::string>>();
    // A snapshot with no parent replaces the table, whatever has been committed since it was numbered.
    const auto sequence = snapshot.at("sequence-number").get<int64_t>();
    if (!snapshot.value("parent-snapshot-id", json()).is_null() && document_.at("last-sequence-number") >= sequence)
      FailRequirement(std::format("another snapshot has taken sequence number {}", sequence));
    Raise("last-sequence-number", sequence);
    if (document_.at("format-version") >= 3) {
      const auto first = snapshot.at("first-row-id").get<int64_t>();
      if (document_.at("next-row-id") > first)
        FailRequirement(std::format("another snapshot has taken the row ids from {} on", first));
      Raise("next-row-id", CheckedSum(first, snapshot.at("added-rows").get<int64_t>()));
    }
    added_at_[id] = snapshot.at("timestamp-ms");
    document_["snapshots"].push_back(snapshot);
  }

  // Iceberg's Java library sends one such update for each snapshot, so the lists are gone through once, at the end.
  void RemoveSnapshots(const json& update) {
    for (const auto id : update.at("snapshot-ids").get<std::vector<int64_t>>()) {
      if (snapshots_.erase(id) > 0) removed_.insert(id);
    }
  }

  void ForgetRemovedSnapshots() {
    const json refs = document_["refs"];
    for (const auto& [name, ref] : refs.items()) {
      if (removed_.contains(ref.at("snapshot-id"))) RemoveRef({{"ref-name", name}});
    }
    EraseSnapshots(document_, removed_);
  }

  void SetRef(const json& update) {
    const std::string name = update.at("ref-name");
    json ref = {{"snapshot-id", update.at("snapshot-id").get<int64_t>()}, {"type", update.at("type")}};
    if (!snapshots_.contains(ref["snapshot-id"])) RefuseUpdate("there is no snapshot " + ref["snapshot-id"].dump());
    if (ref["type"] != "branch" && (ref["type"] != "tag" || name == kMainBranch))
      RefuseUpdate(Quoted(name) + " cannot be of type " + ref["type"].dump());
    for (const char* limit : {"max-ref-age-ms", "max-snapshot-age-ms", "min-snapshots-to-keep"}) {
      if (update.value(limit, json()).is_null()) continue;
      if (update[limit].get<int64_t>() <= 0) RefuseUpdate(Quoted(limit) + " must be positive");
      ref[limit] = update[limit];
    }
    if (name == kMainBranch) {
      moves_main_ |= Head() != ref["snapshot-id"];
      document_["current-snapshot-id"] = ref["snapshot-id"];
    }
    document_["refs"][name] = std::move(ref);
  }

  void RemoveRef(const json& update) {
    const std::string name = update.at("ref-name");
    document_["refs"].erase(name);
    if (name == kMainBranch) document_["current-snapshot-id"] = nullptr;
  }

  void SetStatistics(const std::string& list, const json& file) {
    file.at("statistics-path").get<std::string>();
    RemoveStatistics(list, {file.at("snapshot-id").get<int64_t>()});
    document_[list].push_back(file);
  }

  void RemoveStatistics(const std::string& list, const std::set<int64_t>& snapshots) {
    if (document_.contains(list)) EraseOfSnapshots(document_[list], snapshots);
  }

  // Whatever we accept, every reader must be able to parse.
  void CheckWhole() {
    if (document_[kSpecs.member].empty()) AddTo(kSpecs, {{"fields", json::array()}});
    if (document_[kSortOrders.member].empty()) AddTo(kSortOrders, {{"fields", json::array()}});
    document_.emplace(kSpecs.chosen, 0);
    document_.emplace(kSortOrders.chosen, 0);
    for (const DesignList* list : kDesignLists) Choose(*list, document_.at(list->chosen));
    const TableMetadata table = TableMetadata::Parse("", document_);
    table.Snapshots();
    for (const json& field : kSortOrders.Chosen(document_).at("fields")) {
      if (FindField(table.schema, field.at("source-id")) == nullptr)
        RefuseUpdate("the sort order has a field that the schema lacks");
    }
  }

  json document_;
  const int64_t now_;
  std::set<int64_t> snapshots_;
  std::set<int64_t> removed_;
  std::map<int64_t, int64_t> added_at_;
  std::map<const DesignList*, int32_t> last_added_;
  bool moves_main_ = false;
};

// The JSON library's exceptions say what is missing or has the wrong type.
auto RefusingMalformed(const auto& work) {
  try {
    return work();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    RefuseUpdate(error.what());
  }
}

}  // namespace

json DocumentOfNoTable() {
  json document = {{"format-version", 2},
                   {"last-sequence-number", 0},
                   {"last-column-id", 0},
                   {"last-partition-id", kBeforeFirstPartitionId},
                   {"metadata-log", json::array()}};
  for (const DesignList* list : kDesignLists) document[list->member] = json::array();
  return document;
}

void CheckRequirements(const TableMetadata* table, const json& requirements) {
  RefusingMalformed([&] {
    for (const json& requirement : requirements.get_ref<const json::array_t&>()) CheckRequirement(table, requirement);
  });
}

json ApplyUpdates(json document, const json& updates) {
  return RefusingMalformed([&] {
    Updater updater(std::move(document));
    for (const json& update : updates.get_ref<const json::array_t&>()) updater.Apply(update);
    return std::move(updater).Finish();
  });
}

}  // namespace firn::iceberg
