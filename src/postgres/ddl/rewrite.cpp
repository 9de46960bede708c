#include "postgres/ddl/rewrite.h"

#include <map>

#include "common/text.h"
#include "postgres/ddl/alter_table.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/ddl/sync.h"
#include "postgres/table/access_method.h"

extern "C" {
#include "catalog/toasting.h"
}

namespace firn {
namespace {

struct Rewrite {
  bool keeps_files = false;
  bool recomputes_column = false;
  bool has_seen_row = false;
  InitialDefaults defaults;
};

std::map<Oid, Rewrite> rewrites;

[[noreturn]] void RefuseComputedValues(const TableLayout& layout, const std::string& detail) {
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot compute a value for each existing row of Iceberg table " + Quoted(layout.name), detail,
              kRewriteRecipe);
}

bool DiffersByRow(Relation table, AttrNumber attnum) {
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), attnum - 1);
  return attribute.attidentity != 0 || attribute.attgenerated != 0 ||
         Pg([&] { return contain_volatile_functions(build_column_default(table, attnum)); });
}

// The rewrite clears these from the catalog. Older snapshots need them even if the table has no row now.
InitialDefaults DefaultsInCatalog(Oid relid) {
  const OpenRelation table(relid, NoLock);
  const auto layout = DeriveLayout(table.get(), RelationGetDescr(table.get()));
  InitialDefaults defaults;
  for (size_t i = 0; i < layout->codecs.size(); ++i)
    defaults[layout->codecs[i].number] = layout->schema()[i].initial_default;
  return defaults;
}

InitialDefaults DefaultsFromRow(Relation table, TupleTableSlot* slot) {
  const auto layout = DeriveLayout(table, RelationGetDescr(table));
  if (TableAlteration::Current()->recomputes_column()) {
    RefuseComputedValues(*layout, "A new generation expression would rewrite data files.");
  }
  const size_t known_ids = FindDefinition(layout->relid).value_or(Definition{}).attnums.size();
  Pg(slot_getallattrs, slot);
  InitialDefaults defaults;
  for (size_t i = 0; i < layout->codecs.size(); ++i) {
    const AttrNumber attnum = layout->codecs[i].number;
    if (std::cmp_less_equal(layout->schema()[i].id, known_ids)) continue;
    if (DiffersByRow(table, attnum)) {
      RefuseComputedValues(*layout, "Column " + Quoted(layout->schema()[i].name) +
                                        " is serial, identity or generated, or has a volatile default.");
    }
    defaults[attnum] =
        slot->tts_isnull[attnum - 1] ? iceberg::Literal{} : ToInitialDefault(*layout, i, slot->tts_values[attnum - 1]);
  }
  return defaults;
}

}  // namespace

void BeginRewrite(Oid relid, Oid transient, bool to_iceberg) {
  const bool from_iceberg = IsIceberg(relid);
  if (!from_iceberg && !to_iceberg) return;
  Touch(relid, Touched::kRelation);
  if (ViewRefresh::Begin(relid)) return;
  TableAlteration* alteration = TableAlteration::Current();
  if (alteration == nullptr) return;  // VACUUM FULL, which the access method handles.
  rewrites[relid] = {.keeps_files = from_iceberg && to_iceberg, .recomputes_column = alteration->recomputes_column()};
  if (!from_iceberg) {
    alteration->StoreOptions();
    RegisterConvertedTable(relid);
  } else if (to_iceberg) {
    rewrites[relid].defaults = DefaultsInCatalog(relid);
  } else {
    // PostgreSQL takes it that a table which had no TOAST table needs none.
    Pg(CommandCounterIncrement);
    Pg(NewRelationCreateToastTable, transient, Datum{0});
  }
}

bool RewriteNeedsOneRowOnly(Oid relid) {
  return rewrites.contains(relid) && rewrites[relid].keeps_files && IsAlteringTable() &&
         !TableAlteration::Current()->checks_rows();
}

bool RewriteCopiesRows(Oid relid) { return rewrites.contains(relid) && !rewrites[relid].keeps_files; }

bool RewriteFoundNoRow(Oid relid) {
  return rewrites.contains(relid) && rewrites[relid].keeps_files && !rewrites[relid].has_seen_row;
}

bool RewriteRecomputedNoRow(Oid relid) { return RewriteFoundNoRow(relid) && rewrites[relid].recomputes_column; }

bool TakeRewrittenRow(Relation table, TupleTableSlot* slot) {
  if (ViewRefresh::ViewToFill() == RelationGetRelid(table)) return true;
  const auto rewrite = rewrites.find(RelationGetRelid(table));
  if (rewrite == rewrites.end())
    throw Error(sqlstate::kFeatureNotSupported, "cannot rewrite an Iceberg table in this way");
  if (!rewrite->second.keeps_files) return true;
  if (!std::exchange(rewrite->second.has_seen_row, true)) rewrite->second.defaults = DefaultsFromRow(table, slot);
  return false;
}

void FinishRewrites() {
  for (const auto& [relid, rewrite] : rewrites) {
    Touch(relid, Touched::kRelation);
    SyncIfTouched(relid);
  }
}

void ForgetRewrites() { rewrites.clear(); }

InitialDefaults RewrittenDefaults(Oid relid) {
  return rewrites.contains(relid) ? rewrites[relid].defaults : InitialDefaults{};
}

}  // namespace firn
