#include "postgres/ddl/design.h"

#include <set>

#include "common/text.h"
#include "iceberg/values/schema_json.h"
#include "postgres/ddl/indexes.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/statement_context.h"
#include "postgres/types/encode.h"

namespace firn {
namespace {

std::optional<std::string> CommentOn(Oid relid, AttrNumber attnum) {
  const char* comment = Pg(GetComment, relid, RelationRelationId, attnum);
  return comment != nullptr ? std::optional(ToUtf8(comment)) : std::nullopt;
}

// Folding calls the default's immutable functions, and we may be in anybody's COMMIT, so it runs as the owner.
// A default that fails is left as it is: as in a heap table, the error belongs to the INSERT that needs the value.
Node* FoldConstants(Oid relid, Node* expression) {
  if (IsA(expression, Const)) return expression;
  MemoryContext memory = CurrentMemoryContext;
  try {
    InSubtransaction([&] {
      const InContext scope(memory);
      AsOwner(relid, [&] { expression = Pg([&] { return eval_const_expressions(nullptr, expression); }); });
    });
  } catch (const PostgresError& error) {
    if (error.data->sqlerrcode == ERRCODE_QUERY_CANCELED) throw;
  }
  return expression;
}

// NULL unless the default is a constant that Iceberg can record. PostgreSQL applies it either way.
iceberg::Literal WriteDefault(Relation relation, const TableLayout& layout, const Codec& codec) {
  if (codec.type.IsNested() || TupleDescAttr(RelationGetDescr(relation), codec.number - 1)->attgenerated != 0)
    return {};
  Node* expression = Pg(build_column_default, relation, int{codec.number});
  if (expression == nullptr || Pg(contain_mutable_functions, expression)) return {};
  if (const auto* check = FIRN_AS(CoerceToDomain, expression)) expression = AsNode(check->arg);
  expression = FoldConstants(layout.relid, expression);
  const auto* constant = FIRN_AS(Const, expression);
  if (constant == nullptr || constant->constisnull) return {};
  try {
    iceberg::Literal value = ToLiteral(codec, constant->constvalue, layout.options.clamp);
    return iceberg::IsPortableDefault(codec.type, value) ? value : iceberg::Literal{};
  } catch (const UnstorableValue&) {
    return {};
  }
}

// Other engines find a field by its dotted path, and refuse a schema in which two have the same one.
void CheckPathsAreUnique(const iceberg::Schema& fields, const std::string& prefix, std::set<std::string>& paths) {
  for (const iceberg::Field& field : fields) {
    const std::string path = prefix + field.name;
    if (!paths.insert(path).second) {
      throw Error(sqlstate::kDuplicateColumn, "the name " + Quoted(path) + " is ambiguous in Iceberg",
                  "It is also that of a nested field, or of a column that format version 3 reserves.",
                  "Choose another name.");
    }
    CheckPathsAreUnique(field.type.fields, path + ".", paths);
  }
}

// Gives each term's column its name in `after`, found by field id. Returns whether a name changed.
bool RenameTerms(const std::string& option, iceberg::ColumnTerms& terms, const iceberg::Schema& before,
                 const iceberg::Schema& after, const std::set<iceberg::FieldId>& retired) {
  bool changed = false;
  for (iceberg::ColumnTerm& term : terms) {
    const iceberg::Field* old = iceberg::FindColumn(before, term.column);
    if (old == nullptr) continue;
    const iceberg::Field* now = iceberg::FindField(after, old->id);
    if (now == nullptr && retired.contains(old->id)) continue;
    if (now == nullptr) {
      throw Error(
          sqlstate::kFeatureNotSupported, "cannot drop column " + Quoted(old->name) + ", which is used in " + option,
          option == "sort_by" ? ""
                              : "Files keep the partition spec they were written with, and readers need its columns.",
          option == "sort_by" ? "Change sort_by first."
                              : "Rename the column instead, or copy the other columns to a new table.");
    }
    if (term.column != now->name) changed = true;
    term.column = now->name;
  }
  return changed;
}

}  // namespace

void CheckTimeColumn(Relation table, const std::string& name) {
  const Oid relid = RelationGetRelid(table);
  const AttrNumber attnum = Pg(get_attnum, relid, ToServerText(name));
  const bool is_stored = attnum > 0 && Pg(get_attgenerated, relid, attnum) != ATTRIBUTE_GENERATED_VIRTUAL;
  const Oid type = is_stored ? Pg(getBaseType, Pg(get_atttype, relid, attnum)) : InvalidOid;
  if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID) return;
  const std::string message = is_stored
                                  ? std::format("column {} of table {} is of type {}, not a date or timestamp",
                                                Quoted(name), TableName(relid), ToUtf8(Pg(format_type_be, type)))
                                  : std::format("table {} has no stored column {}", TableName(relid), Quoted(name));
  throw Error(is_stored ? sqlstate::kDatatypeMismatch : sqlstate::kUndefinedColumn, message,
              "The time_column must say how old each row is, and so when it moves to Iceberg.",
              IsIceberg(table)
                  ? "First name another date or timestamp column, with ALTER TABLE ... SET (time_column = ...)."
                  : "Give one of the table's date or timestamp columns as time_column.");
}

iceberg::TableDesign DesignOf(Relation relation, const TableLayout& layout) {
  if (layout.codecs.empty()) {
    throw Error(sqlstate::kFeatureNotSupported, "an Iceberg table needs at least one stored column", {},
                "Parquet cannot hold rows without columns. Add a column first.");
  }
  if (layout.is_tiered()) CheckTimeColumn(relation, layout.options.time_column);
  std::set<std::string> paths;
  if (layout.has_lineage()) paths = {iceberg::RowLineageField().name, iceberg::LastUpdatedSequenceField().name};
  CheckPathsAreUnique(layout.schema(), "", paths);

  iceberg::TableDesign design = layout.options.design;
  design.schema = layout.schema();
  design.last_field_id = static_cast<iceberg::FieldId>(layout.definition.attnums.size());
  AddIndexesToDesign(relation, layout, design);
  design.properties[iceberg::kCommentProperty] = CommentOn(layout.relid, 0);
  for (size_t i = 0; i < layout.column_count(); ++i) {
    design.schema[i].doc = CommentOn(layout.relid, layout.codecs[i].number).value_or("");
    design.schema[i].write_default = WriteDefault(relation, layout, layout.codecs[i]);
  }
  return design;
}

void FollowRenamedColumns(TableLayout& layout, const iceberg::Schema& before) {
  const TableRewrite* rewrite = FindRewrite(layout.relid);
  const std::set<iceberg::FieldId> retired =
      rewrite != nullptr ? rewrite->retired_fields : std::set<iceberg::FieldId>();
  const auto store = [&](const char* option, const std::string& value) {
    OptionList options = OptionList::Of(layout.relid);
    options.Set(option, value);
    options.Store(layout.relid);
  };
  const iceberg::Field* time = layout.is_tiered() ? iceberg::FindColumn(before, layout.options.time_column) : nullptr;
  if (const iceberg::Field* now = time != nullptr ? iceberg::FindField(layout.schema(), time->id) : nullptr;
      now != nullptr && now->name != time->name)
    store(kTimeColumnOption, layout.options.time_column = now->name);
  iceberg::TableDesign& design = layout.options.design;
  for (auto [option, terms] :
       {std::pair("partition_by", &design.partition_by), std::pair("sort_by", &design.sort_by)}) {
    if (RenameTerms(option, *terms, before, layout.schema(), retired)) store(option, iceberg::FormatTerms(*terms));
  }
}

}  // namespace firn
