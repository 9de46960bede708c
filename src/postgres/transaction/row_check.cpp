#include "postgres/transaction/row_check.h"

#include "common/text.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/error_place.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/refs.h"
#include "postgres/table/row_codec.h"
#include "postgres/transaction/transaction.h"
#include "postgres/types/decode.h"
#include "postgres/types/encode.h"
#include "postgres/types/stable_text.h"

namespace firn {
namespace {

// Whether the Iceberg type has values that the column's type lacks.
bool IsNarrower(const Codec& codec) {
  if (codec.declared_type != codec.base_type) return true;
  if (codec.storage == Storage::kInterval) return codec.typmod >= 0;
  if (codec.type.IsNested()) return std::ranges::any_of(codec.members, IsNarrower);
  if (codec.storage == Storage::kDecimal) return codec.typmod != NumericTypmod(codec.type.precision, codec.type.scale);
  const bool is_any_text = codec.base_type == TEXTOID || codec.base_type == VARCHAROID;
  return codec.typmod >= 0 || codec.storage == Storage::kInt2 || codec.storage == Storage::kOid ||
         (codec.type.kind == iceberg::Kind::kString && !is_any_text);
}

void LoadTextFunctions(Codec& codec) {
  codec.LoadTextFunctions();
  for (Codec& member : codec.members) LoadTextFunctions(member);
}

// A value fits if the type's input function gives it back unchanged. Those that are parsed anyway may be spelt freely.
bool Fits(const Codec& codec, const protocol::Column& column, size_t row) {
  bool is_null = false;
  const Datum value = Pg([&] { return DecodeValue(codec, column, row, is_null); });
  if (codec.declared_type != codec.base_type) {
    Pg([&] { domain_check(value, is_null, codec.declared_type, nullptr, nullptr); });
  }
  if (is_null) return true;
  if (codec.storage == Storage::kArray) {
    return std::ranges::all_of(std::views::iota(column.Start(row), column.End(row)),
                               [&](size_t i) { return Fits(codec.members[0], column.children[0], i); });
  }
  for (size_t i = 0; i < codec.members.size(); ++i) {
    if (IsNarrower(codec.members[i]) && !Fits(codec.members[i], column.children[i], row)) return false;
  }
  const bool is_parsed =
      !ComparesAsStored(codec.storage) && codec.storage != Storage::kText;  // As jsonb or an enum is.
  if (is_parsed && codec.typmod < 0 && !codec.holds_domain) return true;
  const Datum again = Pg(
      [&] { return InputFunctionCall(codec.input, ToStableText(codec, value), codec.input_parameter, codec.typmod); });
  if (is_parsed) return Pg([&] { return std::strcmp(ToStableText(codec, again), ToStableText(codec, value)) == 0; });
  const iceberg::Literal stored = column.LiteralAt(codec.type, row);
  return codec.type.IsFloating() || ToLiteral(codec, again, /*clamp=*/true) == stored;
}

class RowCheck {
 public:
  // No pointer leads to `version` yet, so none can say whether its files may be outside the table's folder.
  RowCheck(Relation table, const std::string& version, const std::string& before)
      : table_(table),
        layout_(LayoutOf(table)),
        scan_{.view = {.metadata_location = version, .refuses_outside_files = false}, .changed_since = before} {}

  void CheckNulls() const {
    for (size_t i = 0; i < layout_->codecs.size(); ++i) {
      const iceberg::Field& field = layout_->schema()[i];
      if (!field.required) continue;
      protocol::Batch found;
      if (!Read({i}, " WHERE c0 IS NULL LIMIT 1")->ReceiveBatch(found)) continue;
      throw Error(sqlstate::kNotNullViolation,
                  std::format("column {} of {} would hold NULL, which violates its not-null constraint",
                              Quoted(field.name), TableName(layout_->relid)));
    }
  }

  void CheckValues() {
    std::vector<size_t> columns;
    AsOwner(layout_->relid, [&] { columns = PrepareColumns(); });
    if (columns.empty() && conditions_.empty()) return;
    const auto call = Read(columns, "");  // With the caller's credentials: the files may be outside the table's folder.
    AsOwner(layout_->relid, [&] { CheckRows(columns, *call); });
  }

 private:
  struct Condition {
    std::string name;
    Expr* expression;
    ExprState* test = nullptr;
  };

  void CheckRows(const std::vector<size_t>& columns, EngineCall& call) {
    EState* state = Pg(CreateExecutorState);
    ExprContext* context = Pg(MakePerTupleExprContext, state);
    context->ecxt_scantuple = Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopy, table_->rd_att), &TTSOpsVirtual);
    std::vector<Codec> codecs;
    for (const size_t column : columns) LoadTextFunctions(codecs.emplace_back(layout_->codecs[column]));
    for (Condition& condition : conditions_) condition.test = Pg(ExecPrepareExpr, condition.expression, state);

    for (protocol::Batch batch; call.ReceiveBatch(batch);) {
      for (size_t row = 0; row < batch.rows; ++row) CheckRow(codecs, batch, row, context);
    }
    Pg(FreeExecutorState, state);
  }

  std::vector<size_t> PrepareColumns() {
    const TupleConstr* constraints = table_->rd_att->constr;
    for (int i = 0; constraints != nullptr && i < constraints->num_check; ++i) {
      const ConstrCheck& check = constraints->check[i];
      if (Expr* expression = EnforcedCondition(table_, check))
        conditions_.push_back({"check constraint " + Quoted(ToUtf8(check.ccname)), expression});
    }
    if (List* bounds = Pg(RelationGetPartitionQual, table_); bounds != NIL) {
      conditions_.push_back({"its partition constraint", Pg(make_ands_explicit, bounds)});
    }
    Bitmapset* used = nullptr;
    for (const Condition& condition : conditions_) Pg(pull_varattnos, AsNode(condition.expression), Index{1}, &used);
    const auto is_used = [&](int attnum) { return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used); };
    std::vector<size_t> columns;
    for (size_t i = 0; i < layout_->codecs.size(); ++i) {
      if (IsNarrower(layout_->codecs[i]) || is_used(layout_->codecs[i].number) || is_used(0)) columns.push_back(i);
    }
    return columns;
  }

  void CheckRow(const std::vector<Codec>& codecs, const protocol::Batch& batch, size_t row,
                ExprContext* context) const {
    ResetExprContext(context);
    const InContext scope(context->ecxt_per_tuple_memory);
    TupleTableSlot* slot = ExecClearTuple(context->ecxt_scantuple);
    std::memset(slot->tts_isnull, 1, slot->tts_tupleDescriptor->natts);
    slot->tts_tableOid = layout_->relid;
    for (size_t i = 0; i < codecs.size(); ++i) {
      const int attribute = codecs[i].number - 1;
      const FormData_pg_attribute& column = *TupleDescAttr(table_->rd_att, attribute);
      const ErrorPlace place("column", NameStr(column.attname));
      if (IsNarrower(codecs[i]) && !Fits(codecs[i], batch.columns[i], row)) {
        throw Error(sqlstate::kDatatypeMismatch,
                    std::format("a value for column {} of {} is not exactly one of type {}", Quoted(NameOf(column)),
                                TableName(layout_->relid), TypeNameOf(column.atttypid, column.atttypmod)),
                    {}, "Correct the value, or widen the column.");
      }
      if (conditions_.empty()) continue;
      slot->tts_values[attribute] =
          Pg([&] { return DecodeValue(codecs[i], batch.columns[i], row, slot->tts_isnull[attribute]); });
    }
    ExecStoreVirtualTuple(slot);
    for (const Condition& condition : conditions_) {
      if (Pg(ExecCheck, condition.test, context)) continue;
      throw Error(sqlstate::kCheckViolation, "a row for " + TableName(layout_->relid) + " violates " + condition.name);
    }
  }

  std::unique_ptr<EngineCall> Read(const std::vector<size_t>& columns, const char* clauses) const {
    protocol::QueryRequest request{.scans = {scan_}};
    std::string outputs;
    for (const size_t column : columns) {
      iceberg::Schema& read = request.scans[0].columns;
      read.push_back(layout_->schema()[column]);
      read.back().name = std::format("c{}", read.size() - 1);
      outputs += read.back().name + ", ";
    }
    request.sql = std::format("SELECT {}TRUE FROM {}('0'){}", outputs, protocol::kScanFunction, clauses);
    return StartQuery(std::move(request));
  }

  Relation table_;
  const SharedLayout layout_;
  const protocol::TableScan scan_;
  std::vector<Condition> conditions_;
};

}  // namespace

void CheckNewRows(Relation table, const std::string& version, const std::string& before) {
  RowCheck check(table, version, before);
  check.CheckNulls();
  check.CheckValues();
}

void CheckNewBranchRows(Relation table, const std::string& version, const std::string& before) {
  for (const TableRef& ref : RefsOf(version)) {
    if (!ref.is_branch) continue;
    const auto earlier = FindBranch(before, ref.name);
    if (earlier && earlier->snapshot_id == ref.snapshot_id) continue;
    try {
      CheckNewRows(table, OnBranch(version, ref.name), earlier ? OnBranch(before, ref.name) : before);
    } catch (Error& error) {
      error.message += " on " + ref.Description();
      throw;
    }
  }
}

}  // namespace firn
