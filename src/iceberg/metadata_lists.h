#pragma once

// The lists in a metadata.json, and the names that the REST catalog protocol has for them.

#include <array>
#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>

namespace firn::iceberg {

inline constexpr int32_t kBeforeFirstPartitionId = 999;
inline constexpr char kIdentifierFields[] = "identifier-field-ids";

// A table keeps every schema, partition spec and sort order that it has had, and names one of each for new files.
struct DesignList {
  // Null if `entries` has none with that id.
  const nlohmann::json* Find(const nlohmann::json& entries, int32_t wanted) const;
  const nlohmann::json& Chosen(const nlohmann::json& document) const;

  const char* member;
  const char* id;      // The member of an entry that has its id.
  const char* chosen;  // The member of the document that has the id of the one in use.
  const char* add_action;
  const char* entry;  // The member of that action that has the new entry.
  const char* choose_action;
  const char* choice;  // The member of that action that has the id.
  const char* remove_action;
};

inline constexpr DesignList kSchemas = {"schemas", "schema-id",          "current-schema-id", "add-schema",
                                        "schema",  "set-current-schema", "schema-id",         "remove-schemas"};
inline constexpr DesignList kSpecs = {"partition-specs",  "spec-id", "default-spec-id",       "add-spec", "spec",
                                      "set-default-spec", "spec-id", "remove-partition-specs"};
inline constexpr DesignList kSortOrders = {"sort-orders",    "order-id",   "default-sort-order-id",
                                           "add-sort-order", "sort-order", "set-default-sort-order",
                                           "sort-order-id",  nullptr};
inline constexpr std::array kDesignLists = {&kSchemas, &kSpecs, &kSortOrders};

// Whether two entries of such a list differ only in their ids.
bool IsSameDesign(const nlohmann::json& a, const nlohmann::json& b);
// Returns the id of the one in `entries` that equals `entry`, which is first added under a new id if there is none.
int32_t Intern(nlohmann::json& entries, const char* id_key, nlohmann::json entry, int32_t least_id = 0);

// A requirement that a number in the document is still the same.
struct IdRequirement {
  std::string type() const { return std::string("assert-") + name; }

  const char* name;
  const char* member;  // Of the document.
  const char* words;
};

inline constexpr std::array<IdRequirement, 5> kIdRequirements = {
    {{"current-schema-id", "current-schema-id", "current schema"},
     {"last-assigned-field-id", "last-column-id", "last assigned field id"},
     {"last-assigned-partition-id", "last-partition-id", "last assigned partition id"},
     {"default-spec-id", "default-spec-id", "default partition spec"},
     {"default-sort-order-id", "default-sort-order-id", "default sort order"}}};

inline constexpr std::array<const char*, 2> kStatisticsLists = {"statistics", "partition-statistics"};

// Removes every entry up to the last one for which `is_expired` holds. A gap in a log would make an entry seem to have
// been current for longer than it was.
void TrimLog(nlohmann::json& log, const std::function<bool(const nlohmann::json&)>& is_expired);
// Removes from `list` the entries that are about these snapshots.
void EraseOfSnapshots(nlohmann::json& list, const std::set<int64_t>& snapshots);
// Removes them from a document, with their statistics and their part of the log, but not their refs.
void EraseSnapshots(nlohmann::json& document, const std::set<int64_t>& snapshots);

}  // namespace firn::iceberg
