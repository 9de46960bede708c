#include "postgres/pg/option_list.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/pg/pg_class.h"
#include "postgres/pg/support.h"

namespace firn {

OptionList OptionList::Of(Oid relid) {
  return From(Pg([&] {
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
    if (tuple == nullptr) return NIL;
    bool is_null = false;
    const Datum stored = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_reloptions, &is_null);
    List* definitions = is_null ? NIL : untransformRelOptions(stored);
    ReleaseSysCache(tuple);
    return definitions;
  }));
}

OptionList OptionList::OfForeignTable(Oid relid) { return From(Pg(GetForeignTable, relid)->options); }

OptionList OptionList::OfUserMapping(Oid server, Oid role) {
  const auto is_mapped = [&](Oid user) {
    return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(user), ObjectIdGetDatum(server));
  };
  const bool exists = Pg(is_mapped, role) || Pg(is_mapped, Oid{InvalidOid});
  return exists ? From(Pg(GetUserMapping, role, server)->options) : OptionList();
}

OptionList OptionList::From(List* definitions) {
  OptionList list;
  for (DefElem* definition : Each<DefElem>(definitions)) {
    const size_t before = list.items_.size();
    list.Set(definition);
    if (list.items_.size() > before) continue;
    throw Error(sqlstate::kInvalidParameterValue,
                "option " + Quoted(ToUtf8(definition->defname)) + " is given more than once", {}, "Keep one of them.");
  }
  return list;
}

const std::string* OptionList::Find(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, [](const auto& item) { return std::string_view(item.first); });
  return found == items_.end() ? nullptr : &found->second;
}

std::string OptionList::Get(std::string_view name, const std::string& otherwise) const {
  const std::string* value = Find(name);
  return value != nullptr ? *value : otherwise;
}

bool OptionList::IsOn(const std::string& name, bool otherwise) const {
  const std::string* value = Find(name);
  if (value != nullptr && !parse_bool(value->c_str(), &otherwise))
    throw InvalidOptionValue(name, *value, "true or false");
  return otherwise;
}

List* OptionList::ToDefinitions() const {
  List* definitions = NIL;
  for (const auto& [name, value] : items_) {
    definitions =
        Pg(lappend, definitions, Pg(makeDefElem, ToServerText(name), AsNode(Pg(makeString, ToServerText(value))), -1));
  }
  return definitions;
}

void OptionList::Set(const std::string& name, std::string value) {
  for (auto& [known, known_value] : items_) {
    if (known == name) return known_value.swap(value);
  }
  items_.emplace_back(name, std::move(value));
}

void OptionList::Set(DefElem* definition) {
  const std::string prefix = definition->defnamespace == nullptr ? "" : ToUtf8(definition->defnamespace) + ".";
  Set(prefix + ToUtf8(definition->defname), definition->arg == nullptr ? "true" : ToUtf8(Pg(defGetString, definition)));
}

void OptionList::Remove(std::string_view name) {
  std::erase_if(items_, [&](const auto& item) { return item.first == name; });
}

void OptionList::Store(Oid relid) const {
  std::vector<Datum> texts;
  texts.reserve(items_.size());
  for (const auto& [name, value] : items_) {
    texts.push_back(ToTextDatum(std::format("{}={}", name, value)));
  }
  std::optional<Datum> array;
  if (!texts.empty())
    array = PointerGetDatum(Pg(construct_array_builtin, texts.data(), static_cast<int>(texts.size()), TEXTOID));
  SetPgClassColumn(relid, Anum_pg_class_reloptions, array);
}

DefElem* FindDefElem(List* definitions, std::string_view name) {
  DefElem* last = nullptr;
  for (DefElem* definition : Each<DefElem>(definitions)) {
    if (definition->defname == name) last = definition;
  }
  return last;
}

Error InvalidOptionValue(const std::string& name, const std::string& value, const char* valid_values) {
  return {sqlstate::kInvalidParameterValue,
          "invalid value " + Quoted(value) + " for option " + Quoted(name),
          {},
          std::format("Give {}.", valid_values)};
}

}  // namespace firn
