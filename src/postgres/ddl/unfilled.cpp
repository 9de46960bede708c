#include "postgres/ddl/unfilled.h"

#include <algorithm>
#include "common/text.h"
#include "postgres/ddl/file_rewrite.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/table/statement_context.h"
#include "postgres/transaction/transaction.h"
#include "postgres/types/encode.h"

namespace firn {
namespace {

bool IsUnfilled(Relation relation, const iceberg::Field& field, AttrNumber attnum, bool is_new) {
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(relation), attnum - 1);
  const Oid relid = RelationGetRelid(relation);
  if (const TableRewrite* rewrite = FindRewrite(relid); rewrite != nullptr && rewrite->rewrites_files()) return is_new;
  if (attribute.attgenerated != 0 && RewriteRecomputedNoRow(relid)) return true;
  if (!is_new || !iceberg::IsNull(field.initial_default)) return false;
  return attribute.atthasmissing ||
         (RewriteFoundNoRow(relid) && Pg(build_column_default, relation, int{attnum}) != nullptr);
}

}  // namespace

iceberg::Literal CheckedInitialDefault(const TableLayout& layout, size_t column, Datum value) {
  if (auto literal = ToInitialDefault(layout, column, value)) return *std::move(literal);
  const auto ref = FindRefWithRows(layout, /*with_main=*/true);
  if (!ref) return {};
  const Codec& codec = layout.codecs[column];
  const std::string& name = layout.schema()[column].name;
  try {
    // A value that no row could hold has an error of its own, with the remedy.
    if (!codec.type.IsNested() && !layout.is_tiered()) ToLiteral(codec, value, layout.options.clamp);
  } catch (const UnstorableValue& problem) {
    throw problem.ForColumn(name, layout.name);
  }
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot give existing rows this default for column " + Quoted(name) + " without rewriting them",
              "Iceberg records no default that is an array, composite or interval, NaN or infinite, or outside the "
              "years 1 to 9999. There are rows in " +
                  *ref + ".",
              RewriteHint(layout.relid));
}

void CheckInitialDefaults(const TableLayout& layout, TupleDesc attributes) {
  const std::optional<Definition> stored = FindDefinition(layout.relid);
  if (!stored) return;
  const TableRewrite* rewrite = FindRewrite(layout.relid);
  if (rewrite != nullptr && rewrite->rewrites_files()) return;
  // While the statement runs, its end may yet fill these.
  const std::vector<AttrNumber> to_fill =
      IsAlteringTable() ? ColumnsToFill(layout, attributes) : std::vector<AttrNumber>();
  for (size_t i = 0; i < layout.column_count(); ++i) {
    if (std::ranges::count(to_fill, layout.codecs[i].number) > 0) continue;
    const AttrNumber attnum = layout.codecs[i].number;
    const bool is_new = std::cmp_greater(layout.schema()[i].id, stored->attnums.size());
    if (!is_new || (rewrite != nullptr && rewrite->defaults.contains(attnum))) continue;
    bool is_null = false;
    const Datum value = Pg(getmissingattr, attributes, int{attnum}, &is_null);
    if (!is_null) CheckedInitialDefault(layout, i, value);
  }
}

std::shared_ptr<TableLayout> DeriveCheckedLayout(Relation relation, TupleDesc attributes) {
  auto layout = DeriveLayout(relation, attributes);
  CheckInitialDefaults(*layout, attributes);
  return layout;
}

std::vector<iceberg::FieldId> FindUnfilledColumns(Relation relation, const TableLayout& layout,
                                                  const Definition& stored) {
  std::vector<iceberg::FieldId> unfilled;
  for (size_t i = 0; i < layout.column_count(); ++i) {
    const iceberg::Field& field = layout.schema()[i];
    if (!IsUnfilled(relation, field, layout.codecs[i].number, std::cmp_greater(field.id, stored.attnums.size())))
      continue;
    if (const auto ref = FindRefWithRows(layout, /*with_main=*/false)) {
      throw Error(sqlstate::kFeatureNotSupported,
                  std::format("cannot compute column {} for the rows of {} of Iceberg table {}", Quoted(field.name),
                              *ref, TableName(layout.relid)),
                  "That would rewrite data files.", "Drop it first, or add a plain column and then SET DEFAULT.");
    }
    unfilled.push_back(field.id);
  }
  return unfilled;
}

}  // namespace firn
