#include "postgres/ddl/unfilled.h"

#include "common/text.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

bool IsUnfilled(Relation relation, const iceberg::Field& field, AttrNumber attnum, bool is_new) {
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(relation), attnum - 1);
  const Oid relid = RelationGetRelid(relation);
  if (attribute.attgenerated != 0 && RewriteRecomputedNoRow(relid)) return true;
  if (!is_new || !iceberg::IsNull(field.initial_default)) return false;
  return attribute.atthasmissing ||
         (RewriteFoundNoRow(relid) && Pg(build_column_default, relation, int{attnum}) != nullptr);
}

}  // namespace

std::vector<iceberg::FieldId> FindUnfilledColumns(Relation relation, const TableLayout& layout,
                                                  const Definition& stored) {
  std::vector<iceberg::FieldId> unfilled;
  for (size_t i = 0; i < layout.codecs.size(); ++i) {
    const iceberg::Field& field = layout.schema()[i];
    if (!IsUnfilled(relation, field, layout.codecs[i].number, std::cmp_greater(field.id, stored.attnums.size())))
      continue;
    if (const auto ref = FindRefWithRows(layout, /*with_main=*/false)) {
      throw Error(sqlstate::kFeatureNotSupported,
                  std::format("cannot compute column {} for the rows of {} of Iceberg table {}", Quoted(field.name),
                              *ref, Quoted(layout.name)),
                  "That would rewrite data files.", "Drop it first, or add a plain column and then SET DEFAULT.");
    }
    unfilled.push_back(field.id);
  }
  return unfilled;
}

}  // namespace firn
