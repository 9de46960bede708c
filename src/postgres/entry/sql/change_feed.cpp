#include "postgres/entry/sql/change_feed.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/pg/sql.h"

namespace firn {
namespace {

constexpr char kDeleteWords[] = "'d', 'delete'";
constexpr char kUpsertWords[] = "'i', 'insert', 'u', 'update', 'upsert', 'c', 'r'";

const FormData_pg_attribute* FindAttribute(Relation relation, const std::string& name) {
  const AttrNumber attnum = Pg(get_attnum, RelationGetRelid(relation), ToServerText(name));
  return attnum > 0 ? TupleDescAttr(RelationGetDescr(relation), attnum - 1) : nullptr;
}

const FormData_pg_attribute& RequiredAttribute(Relation relation, const std::string& name) {
  if (const FormData_pg_attribute* attribute = FindAttribute(relation, name)) return *attribute;
  throw Error(
      sqlstate::kUndefinedColumn,
      "column " + Quoted(name) + " of relation " + Quoted(NameOf(relation)) + " does not exist", {},
      "The source needs the operation column, and under the same name each column of the target that has no default.");
}

// Readers match keys by their stored form, which must say the same as the type's own equality.
bool CanBeKey(const Codec& codec, Oid collation) {
  if (codec.base_type == TEXTOID || codec.base_type == VARCHAROID ||
      (codec.base_type == BPCHAROID && codec.typmod > 0)) {
    return Pg(get_collation_isdeterministic, collation);
  }
  return (ComparesAsStored(codec.storage) && !codec.type.IsFloating()) || Pg(type_is_enum, codec.base_type);
}

// The source's key as the target would store it. A cast to a length would cut a long key down to another row's.
std::string KeyExpression(const Codec& codec, const FormData_pg_attribute& source) {
  const bool is_same = source.atttypid == codec.declared_type && source.atttypmod == codec.typmod;
  if (codec.base_type == BPCHAROID && !is_same) {
    throw Error(sqlstate::kDatatypeMismatch,
                "key column " + Quoted(NameOf(source)) + " must be " + TypeNameOf(codec.base_type, codec.typmod) +
                    " in the source too",
                {}, "Cast it in a view.");
  }
  const int32 typmod = codec.base_type == VARCHAROID ? -1 : codec.typmod;
  return std::format("CAST(s.{} AS {}){}", SqlIdentifier(NameOf(source)), QualifiedTypeName(codec.base_type, typmod),
                     codec.storage == Storage::kText ? " COLLATE pg_catalog.\"C\"" : "");
}

}  // namespace

ChangeFeed::ChangeFeed(Relation target, const TableLayout& layout, Relation source, const Names& names) {
  std::vector<std::string> selected;
  std::vector<std::string> keys;
  for (const std::string& name : names.keys) {
    const FormData_pg_attribute& attribute = RequiredAttribute(target, name);
    const auto column = layout.Find(attribute.attnum);
    if (!column || attribute.attgenerated != 0 || !CanBeKey(layout.codecs[*column], attribute.attcollation)) {
      throw Error(
          sqlstate::kDatatypeMismatch, "column " + Quoted(name) + " cannot be a key for firn.apply_changes", {},
          "Keys can be booleans, integers, numerics, dates, times, text, uuid, bytea and enums. Use MERGE for others.");
    }
    if (std::ranges::count(key_columns_, *column) > 0) continue;
    key_columns_.push_back(*column);
    keys.push_back(std::format("key{}", keys.size()));
    selected.push_back(KeyExpression(layout.codecs[*column], RequiredAttribute(source, name)) + " AS " + keys.back());
  }
  if (keys.empty())
    throw Error(sqlstate::kInvalidParameterValue, "firn.apply_changes needs a key", {},
                "Name at least one column in keys.");

  std::vector<std::string> columns;
  std::vector<std::string> values;
  for (const Codec& codec : layout.codecs) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(target), codec.number - 1);
    const std::string name = NameOf(attribute);
    const bool has_default = attribute.atthasdef || attribute.attidentity != 0;
    if (attribute.attgenerated != 0 || (has_default && FindAttribute(source, name) == nullptr)) continue;
    columns.push_back(SqlIdentifier(NameOf(RequiredAttribute(source, name))));
    values.push_back(std::format("value{}", values.size()));
    selected.push_back("s." + columns.back() + " AS " + values.back());
  }

  const auto column = [&](const std::string& name) {
    return "s." + SqlIdentifier(NameOf(RequiredAttribute(source, name)));
  };
  selected.push_back(std::format("pg_catalog.lower(CAST({} AS pg_catalog.text) COLLATE pg_catalog.\"C\") AS op",
                                 column(names.operation)));
  selected.push_back((names.order ? column(*names.order) : "0") + " AS given_order");
  // A synchronized scan of a large table may start in its middle, so the ctid gives a table's order.
  selected.emplace_back(source->rd_rel->relkind == RELKIND_RELATION ? "s.ctid AS place"
                                                                    : "pg_catalog.row_number() OVER () AS place");

  sql_ = std::format(
      "WITH changes AS (SELECT {0} FROM {1} s), "
      "last AS MATERIALIZED (SELECT DISTINCT ON ({2}) *, coalesce(op IN ({3}, {4}), false) AS is_valid FROM changes "
      "ORDER BY {2}, is_valid, given_order DESC NULLS LAST, place DESC), "
      "inserted AS (INSERT INTO {5} ({6}) OVERRIDING SYSTEM VALUE SELECT {7} FROM last WHERE op IN ({4})) "
      "SELECT {2}, CASE WHEN NOT is_valid THEN coalesce(op, 'NULL') END FROM last",
      Join(selected, ", "), QualifiedName(source), Join(keys, ", "), kDeleteWords, kUpsertWords, QualifiedName(target),
      Join(columns, ", "), Join(values, ", "));
}

void ChangeFeed::CheckOperation(TupleTableSlot* row) const {
  bool is_null = false;
  const Datum word = Pg(slot_getattr, row, static_cast<int>(key_columns_.size()) + 1, &is_null);
  if (is_null) return;
  throw Error(sqlstate::kInvalidParameterValue, "unknown operation " + Quoted(TextOf(word)) + " in the changes", {},
              std::format("Use one of {} to delete, and one of {} to insert or replace, in either case.", kDeleteWords,
                          kUpsertWords));
}

}  // namespace firn
