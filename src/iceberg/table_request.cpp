#include "iceberg/table_request.h"

#include <map>

#include "common/error.h"
#include "common/json.h"
#include "common/numbers.h"
#include "iceberg/metadata_lists.h"
#include "iceberg/values/table_design.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

// In the order that other catalogs use, and clients expect: all members of a struct, and then what is inside them.
class Renumbering {
 public:
  void NumberType(json& type) {
    if (!type.is_object()) return;
    if (type.contains("fields")) {
      for (json& field : type["fields"]) Number(field.at("id"));
      for (json& field : type["fields"]) NumberType(field.at("type"));
      return;
    }
    for (const std::string part : {"element", "key", "value"}) {
      if (type.contains(part)) Number(type.at(part + "-id"));
    }
    for (const char* part : {"element", "key", "value"}) {
      if (type.contains(part)) NumberType(type[part]);
    }
  }

  void Follow(json& id) const { id = new_ids_.contains(id) ? new_ids_.at(id) : -1; }

 private:
  void Number(json& id) {
    new_ids_[id] = ++last_;
    id = last_;
  }

  std::map<int32_t, int32_t> new_ids_;
  int32_t last_ = 0;
};

json ObjectOrEmpty(json& request, const char* name) { return request[name].is_null() ? json::object() : request[name]; }

}  // namespace

json UpdatesForNewTable(json request, const std::string& uuid, const std::string& folder) try {
  json schema = request.at("schema");
  Renumbering ids;
  ids.NumberType(schema);
  if (schema.contains(kIdentifierFields)) {
    for (json& id : schema[kIdentifierFields]) ids.Follow(id);
  }
  schema.erase(kSchemas.id);

  json properties = ObjectOrEmpty(request, "properties");
  const int64_t version = ParseWholeNumber(properties.value("format-version", "2")).value_or(0);
  properties.erase("format-version");
  properties.emplace(kCompressionProperty, "zstd");
  json updates = {{{"action", "assign-uuid"}, {"uuid", uuid}},
                  {{"action", "upgrade-format-version"}, {"format-version", version}},
                  {{"action", "set-location"}, {"location", folder}},
                  {{"action", "set-properties"}, {"updates", std::move(properties)}}};
  const auto add = [&](const DesignList& list, json entry) {
    updates.push_back({{"action", list.add_action}, {list.entry, std::move(entry)}});
    updates.push_back({{"action", list.choose_action}, {list.choice, -1}});
  };
  add(kSchemas, std::move(schema));
  for (const auto& [list, member] : {std::pair(&kSpecs, "partition-spec"), std::pair(&kSortOrders, "write-order")}) {
    json fields = ObjectOrEmpty(request, member).value("fields", json::array());
    for (json& field : fields) {
      ids.Follow(field.at("source-id"));
      field.erase("field-id");
    }
    add(*list, {{"fields", std::move(fields)}});
  }
  return updates;
} catch (const std::exception& error) {
  throw Error(sqlstate::kInvalidParameterValue, std::string("invalid request for a new table: ") + error.what());
}

}  // namespace firn::iceberg
