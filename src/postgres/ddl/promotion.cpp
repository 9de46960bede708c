#include "postgres/ddl/promotion.h"

#include <algorithm>
#include "common/text.h"
#include "postgres/ddl/file_rewrite.h"
#include "postgres/table/layout.h"

namespace firn {
namespace {

bool IsText(Oid type) { return type == TEXTOID || type == VARCHAROID; }

// For lengths and precisions of which a larger one accepts every value of a smaller one unchanged.
bool IsNoNarrower(int32 from, int32 to) { return to < 0 || (from >= 0 && to >= from); }

bool IsWiderNumeric(const Codec& from, const Codec& to) {
  const bool same_scale = from.typmod >= 0 && to.typmod >= 0 && NumericScale(from.typmod) == NumericScale(to.typmod);
  return from.storage == to.storage && same_scale && to.typmod >= from.typmod;
}

bool IsPromotion(const Codec& from, const Codec& to) {
  if (from.base_type == to.base_type && from.typmod == to.typmod) return true;
  if (from.storage == Storage::kArray)
    return to.storage == Storage::kArray && IsPromotion(from.members[0], to.members[0]);
  if (IsText(from.base_type)) return IsText(to.base_type) && IsNoNarrower(from.typmod, to.typmod);
  switch (from.base_type) {
    case INT2OID:
    case INT4OID:
      return to.base_type == INT4OID || to.base_type == INT8OID;
    case FLOAT4OID:
      return to.base_type == FLOAT8OID;
    case NUMERICOID:
      return to.base_type == NUMERICOID && IsWiderNumeric(from, to);
    case TIMEOID:
    case TIMETZOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
    case VARBITOID:
      return to.base_type == from.base_type && IsNoNarrower(from.typmod, to.typmod);
    default:
      return false;
  }
}

bool HasDomain(const Codec& codec) {
  return codec.declared_type != codec.base_type || (codec.storage == Storage::kArray && HasDomain(codec.members[0]));
}

// Whether there is no USING, or one that only names the column or casts it to the new type, as Django writes it.
bool OnlyCasts(const AlterTableCmd* command, Oid type, int32 typmod) {
  const auto* definition = reinterpret_cast<ColumnDef*>(command->def);
  const Node* value = definition->raw_default;
  if (value == nullptr) return definition->cooked_default == nullptr;
  if (const auto* cast = FIRN_AS(TypeCast, value)) {
    Oid cast_type = InvalidOid;
    int32 cast_typmod = -1;
    Pg([&] { typenameTypeIdAndMod(nullptr, cast->typeName, &cast_type, &cast_typmod); });
    if (cast_type != type || (cast_typmod != typmod && cast_typmod >= 0)) return false;
    value = cast->arg;
  }
  const auto* column = FIRN_AS(ColumnRef, value);
  return column != nullptr && list_length(column->fields) == 1 && IsA(linitial(column->fields), String) &&
         std::strcmp(strVal(linitial(column->fields)), command->name) == 0;
}

void CheckNotPartitionedBy(const TableLayout& layout, const std::string& column) {
  if (std::ranges::count(layout.options.design.partition_by, column, &iceberg::ColumnTerm::column) == 0) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot rewrite column " + Quoted(column) + ", which is used in partition_by",
              "It would get a new field id, and readers need the old one for the table's partition spec.",
              "Copy the rows to a new table.");
}

}  // namespace

TypeChange CheckTypeChange(Oid relid, const AlterTableCmd* command) {
  const OpenRelation table(relid, NoLock);
  const SharedLayout layout = LayoutOf(table.get());
  const auto column = layout->Find(Pg(get_attnum, relid, command->name));
  if (!column)
    return TypeChange::kChecksValues;  // A virtual generated column, or one that PostgreSQL will report as missing.

  const auto* definition = reinterpret_cast<ColumnDef*>(command->def);
  Oid type = InvalidOid;
  int32 typmod = -1;
  Pg([&] { typenameTypeIdAndMod(nullptr, definition->typeName, &type, &typmod); });
  const Codec& from = layout->codecs[*column];
  const Codec to = Codec::For(type, typmod, CurrentMemoryContext);
  const bool has_using = !OnlyCasts(command, type, typmod);
  if (!has_using && IsPromotion(from, to)) {
    // Arithmetic in a CHECK may come out differently in the wider type.
    const TupleConstr* constraints = RelationGetDescr(table.get())->constr;
    const bool checks =
        HasDomain(to) || (from.base_type != to.base_type && constraints != nullptr && constraints->num_check > 0);
    return checks ? TypeChange::kChecksValues : TypeChange::kKeepsValues;
  }
  if (MayRewriteFiles(relid)) {
    CheckNotPartitionedBy(*layout, layout->schema()[*column].name);
    return TypeChange::kChangesValues;
  }
  throw Error(
      sqlstate::kFeatureNotSupported,
      std::format("cannot change column {} of Iceberg table {} from {} to {}{}", Quoted(layout->schema()[*column].name),
                  TableName(layout->relid), TypeNameOf(from.base_type, from.typmod), TypeNameOf(type, typmod),
                  has_using ? " with USING" : ""),
      "That would rewrite data files. Integers and real can be widened, as can numeric at the same scale and varchar.",
      RewriteHint(relid));
}

void ForceRewrite(AlterTableCmd* command) {
  Node*& value = reinterpret_cast<ColumnDef*>(command->def)->raw_default;
  // These take their type from the column, which they could not inside COALESCE. They cause a rewrite anyway.
  if (value != nullptr && (IsA(value, A_Const) || IsA(value, RowExpr) || IsA(value, A_ArrayExpr))) return;
  Pg([&] {
    if (value == nullptr) {
      auto* column = makeNode(ColumnRef);
      column->fields = lappend(NIL, makeString(command->name));
      column->location = -1;
      value = AsNode(column);
    }
    auto* same = makeNode(CoalesceExpr);
    same->args = lappend(NIL, value);
    same->location = -1;
    value = AsNode(same);
  });
}

}  // namespace firn
