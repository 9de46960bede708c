#include "postgres/ddl/rewrite.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "postgres/ddl/alter_table.h"
#include "postgres/ddl/file_rewrite.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/ddl/sync.h"
#include "postgres/ddl/unfilled.h"
#include "postgres/table/iceberg_table.h"

extern "C" {
#include "catalog/toasting.h"
}

namespace firn {
namespace {

[[noreturn]] void RefuseComputedValues(const TableLayout& layout, const std::string& detail) {
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot compute a value for each existing row of Iceberg table " + TableName(layout.relid), detail,
              RewriteHint(layout.relid));
}

bool DiffersByRow(Relation table, AttrNumber attnum) {
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), attnum - 1);
  return attribute.attidentity != 0 || attribute.attgenerated != 0 ||
         Pg([&] { return contain_volatile_functions(build_column_default(table, attnum)); });
}

// A rewrite clears pg_attribute.attmissingval, since a heap table's new rows all hold their values. Iceberg's data
// files are kept, so save the initial defaults first. Older snapshots need them even if the table has no row now.
InitialDefaults DefaultsInCatalog(Oid relid) {
  const OpenRelation table(relid, NoLock);
  const auto layout = DeriveCheckedLayout(table.get(), RelationGetDescr(table.get()));
  InitialDefaults defaults;
  for (size_t i = 0; i < layout->codecs.size(); ++i)
    defaults[layout->codecs[i].number] = layout->schema()[i].initial_default;
  return defaults;
}

bool HasNewColumn(Oid relid) {
  const OpenRelation table(relid, NoLock);
  const auto layout = DeriveLayout(table.get(), RelationGetDescr(table.get()));
  const size_t known_ids = FindDefinition(relid).value_or(Definition{}).attnums.size();
  return std::ranges::any_of(layout->schema(),
                             [&](const iceberg::Field& field) { return std::cmp_greater(field.id, known_ids); });
}

InitialDefaults DefaultsFromRow(Relation table, TupleTableSlot* slot) {
  const auto layout = DeriveCheckedLayout(table, RelationGetDescr(table));
  if (CurrentAlteration()->recomputes_column) {
    RefuseComputedValues(*layout, "A new generation expression would rewrite data files.");
  }
  const size_t known_ids = FindDefinition(layout->relid).value_or(Definition{}).attnums.size();
  Pg(slot_getallattrs, slot);
  InitialDefaults defaults;
  for (size_t i = 0; i < layout->codecs.size(); ++i) {
    const AttrNumber attnum = AttributeOf(layout->codecs[i]);
    if (std::cmp_less_equal(layout->schema()[i].id, known_ids)) continue;
    if (DiffersByRow(table, attnum)) {
      RefuseComputedValues(*layout, "Column " + Quoted(layout->schema()[i].name) +
                                        " is serial, identity or generated, or has a volatile default.");
    }
    defaults[layout->codecs[i].number] = slot->tts_isnull[attnum - 1]
                                             ? iceberg::Literal{}
                                             : CheckedInitialDefault(*layout, i, slot->tts_values[attnum - 1]);
  }
  return defaults;
}

// Whether existing rows may get a value in a new column that no initial-default can stand for.
bool HasColumnToCompute(Relation table, const TableLayout& layout) {
  const size_t known_ids = FindDefinition(layout.relid).value_or(Definition{}).attnums.size();
  for (size_t i = 0; i < layout.column_count(); ++i) {
    const Codec& codec = layout.codecs[i];
    if (std::cmp_less_equal(layout.schema()[i].id, known_ids)) continue;
    if (DiffersByRow(table, codec.number) || Pg(build_column_default, table, int{codec.number}) != nullptr) return true;
  }
  return false;
}

// Returns false, having done nothing, if the rewrite is to keep the files.
bool BeginFileRewrite(Oid relid, const TableAlteration& alteration) {
  const OpenRelation table(relid, NoLock);
  const auto layout = DeriveLayout(table.get(), RelationGetDescr(table.get()));
  const auto changed = alteration.changed_columns.find(relid);
  if (changed == alteration.changed_columns.end() &&
      !(MayRewriteFiles(relid) && HasColumnToCompute(table.get(), *layout)))
    return false;
  CheckOnlyMainHasRows(*layout);
  TableRewrite rewrite{.kind = TableRewrite::Kind::kRewritesFiles};
  const Definition stored = FindDefinition(relid).value_or(Definition{});
  for (const iceberg::Field& field : stored.schema) {
    const auto attnum = static_cast<AttrNumber>(stored.attnums.at(field.id - 1) % kScaleFieldOffset);
    if (changed != alteration.changed_columns.end() && changed->second.contains(attnum))
      rewrite.retired_fields.insert(field.id);
  }
  NoteRewrite(relid, std::move(rewrite));
  ForgetLayouts();
  return true;
}

}  // namespace

// An ALTER TABLE may run inside another, and the table is complete only when the outermost ends. So that one keeps the
// note.
TableRewrite& NoteRewrite(Oid relid, TableRewrite rewrite) {
  StatementContext* outermost = &CurrentStatement();
  for (StatementContext* statement = outermost; statement != nullptr; statement = statement->outer) {
    if (statement->alteration) outermost = statement;
  }
  return outermost->rewrites.insert_or_assign(relid, std::move(rewrite)).first->second;
}

void BeginRewrite(Oid relid, Oid transient, bool to_iceberg) {
  const bool from_iceberg = IsIceberg(relid);
  if (!from_iceberg && !to_iceberg) return;
  if (CurrentStatement().compares_view) return StoreInHeap(transient);
  MarkChanged(relid, TableChange::kRelation);
  if (BeginViewRefresh(relid)) return;
  TableAlteration* alteration = CurrentAlteration();
  if (alteration == nullptr) return;  // VACUUM FULL, which the access method handles.
  if (from_iceberg && to_iceberg && BeginFileRewrite(relid, *alteration)) return;
  const auto kind = from_iceberg && to_iceberg ? TableRewrite::Kind::kKeepsFiles : TableRewrite::Kind::kConverts;
  TableRewrite& rewrite = NoteRewrite(relid, {.kind = kind, .recomputes_column = alteration->recomputes_column});
  if (!from_iceberg) {
    StoreOptions(*alteration);
    RegisterConvertedTable(relid, OptionList::Of(relid));
  } else if (to_iceberg) {
    rewrite.defaults = DefaultsInCatalog(relid);
    rewrite.computes_values = rewrite.recomputes_column || HasNewColumn(relid);
  } else {
    // make_new_heap creates a TOAST table only if the old table had one, and an Iceberg table never does.
    Pg(CommandCounterIncrement);
    Pg(NewRelationCreateToastTable, transient, Datum{0});
  }
}

bool RewriteNeedsOneRowOnly(Oid relid) {
  const TableRewrite* rewrite = FindRewrite(relid);
  return rewrite != nullptr && rewrite->keeps_files() && IsAlteringTable() && !CurrentAlteration()->checks_rows;
}

bool RewriteNeedsNoRow(Oid relid) { return RewriteNeedsOneRowOnly(relid) && !FindRewrite(relid)->computes_values; }

bool TakeBufferForRewrite(const TableLayout& layout) {
  TableRewrite* rewrite = FindRewrite(layout.relid);
  return rewrite != nullptr && rewrite->keeps_files() && layout.options.write_buffer &&
         !std::exchange(rewrite->has_taken_buffer, true);
}

bool TakeFilesForRewrite(Oid relid) {
  TableRewrite* rewrite = FindRewrite(relid);
  return rewrite != nullptr && rewrite->rewrites_files() && !std::exchange(rewrite->has_taken_files, true);
}

bool RewriteCopiesRows(Oid relid) {
  const TableRewrite* rewrite = FindRewrite(relid);
  return rewrite != nullptr && !rewrite->keeps_files();
}

bool RewriteFoundNoRow(Oid relid) {
  const TableRewrite* rewrite = FindRewrite(relid);
  return rewrite != nullptr && rewrite->computes_values && !rewrite->has_seen_row;
}

bool RewriteRecomputedNoRow(Oid relid) { return RewriteFoundNoRow(relid) && FindRewrite(relid)->recomputes_column; }

RewrittenRow TakeRewrittenRow(Relation table, TupleTableSlot* slot) {
  if (CurrentStatement().view_to_fill == RelationGetRelid(table)) return RewrittenRow::kGoesToFile;
  TableRewrite* rewrite = FindRewrite(RelationGetRelid(table));
  if (rewrite == nullptr) throw Error(sqlstate::kFeatureNotSupported, "cannot rewrite an Iceberg table in this way");
  if (rewrite->keeps_files() && !rewrite->has_seen_row) {
    rewrite->has_seen_row = true;
    rewrite->defaults = DefaultsFromRow(table, slot);
  }
  if (rewrite->reads_heap) return RewrittenRow::kGoesToHeap;
  return rewrite->keeps_files() ? RewrittenRow::kIsKeptInFile : RewrittenRow::kGoesToFile;
}

}  // namespace firn
