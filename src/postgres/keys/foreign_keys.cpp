#include "postgres/keys/foreign_keys.h"

#include <span>

#include "common/text.h"
#include "postgres/table/dependents.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// `side` is RI_TRIGGER_FK for a foreign key of the table's own, and RI_TRIGGER_PK for one that refers to it.
std::optional<std::string> FindForeignKey(Relation table, int side) {
  if (table->trigdesc == nullptr) return std::nullopt;
  for (const Trigger& trigger : std::span(table->trigdesc->triggers, table->trigdesc->numtriggers)) {
    if (RI_FKey_trigger_type(trigger.tgfoid) == side)
      return Quoted(ToUtf8(Pg(get_constraint_name, trigger.tgconstraint)));
  }
  return std::nullopt;
}

std::optional<std::string> FindForeignKey(Relation table, bool own, bool referring) {
  const std::optional<std::string> found = own ? FindForeignKey(table, RI_TRIGGER_FK) : std::nullopt;
  return found || !referring ? found : FindForeignKey(table, RI_TRIGGER_PK);
}

bool IsValidKeyOn(Relation table, Oid constraint, const std::vector<AttrNumber>& attnums) {
  const auto has_column = [&](const ForeignKeyCacheInfo* key) {
    const std::span columns(key->conkey, key->nkeys);
    return key->conoid == constraint && std::ranges::find_first_of(columns, attnums) != columns.end();
  };
  return std::ranges::any_of(Each<ForeignKeyCacheInfo>(Pg(RelationGetFKeyList, table)), has_column) &&
         FindConstraint(constraint).value().convalidated;
}

}  // namespace

void CheckBreaksNoForeignKey(Relation table, const char* action, bool adds_rows, bool removes_rows) {
  const std::optional<std::string> key = FindForeignKey(table, adds_rows, removes_rows);
  if (!key) return;
  throw Error(
      sqlstate::kFeatureNotSupported,
      std::format("cannot {} table {} because of foreign key {}", action, TableName(RelationGetRelid(table)), *key),
      "That fires no trigger, so nothing would uphold the foreign key.",
      "Use INSERT, UPDATE and DELETE in PostgreSQL. Or drop the foreign key, and add it again afterwards.");
}

void CheckBranchHasNoForeignKey(Relation table, const TableLayout& layout) {
  if (layout.branch.empty() || BranchOf(layout).empty()) return;
  const std::optional<std::string> key = FindForeignKey(table, /*own=*/true, /*referring=*/true);
  if (!key) return;
  throw Error(sqlstate::kFeatureNotSupported,
              std::format("cannot change or lock rows on branch {} of table {} because of foreign key {}",
                          Quoted(layout.branch), TableName(layout.relid), *key),
              "A foreign key holds between the main branches only.", "RESET firn.branch, or drop the foreign key.");
}

void CheckForeignKeysAgain(Relation table, const std::vector<AttrNumber>& attnums) {
  TriggerDesc* triggers = Pg(CopyTriggerDesc, table->trigdesc);  // A query may rebuild the relcache's.
  if (triggers == nullptr) return;
  for (Trigger& trigger : std::span(triggers->triggers, triggers->numtriggers)) {
    if (trigger.tgfoid != F_RI_FKEY_CHECK_INS || !IsValidKeyOn(table, trigger.tgconstraint, attnums)) continue;
    const OpenRelation referenced(trigger.tgconstrrelid, RowShareLock);
    if (Pg(RI_Initial_Check, &trigger, table, referenced.get())) continue;
    throw Error(sqlstate::kFeatureNotSupported,
                "cannot check the new column of table " + TableName(RelationGetRelid(table)) + " against table " +
                    TableName(trigger.tgconstrrelid),
                "You may not read all of that table.", "Add the column first, and then its foreign key.");
  }
}

}  // namespace firn
