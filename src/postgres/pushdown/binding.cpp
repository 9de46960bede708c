#include "postgres/pushdown/binding.h"

#include <cmath>
#include <format>
#include <map>

#include "common/text.h"
#include "postgres/pushdown/operand.h"
#include "postgres/table/row_codec.h"
#include "postgres/types/locale_tables.h"
#include "protocol/engine_values.h"

namespace firn {
namespace {

using iceberg::Kind;
using iceberg::Literal;
using iceberg::Predicate;
using Use = ParameterSpec::Use;

// An IN list of separate parameters lets DuckDB skip row groups, but very many are slow to bind. A longer list is sent
// as one parameter.
constexpr size_t kMaxSeparateValues = 1000;

// Stands in for a value that EXPLAIN does not know. With NULL, DuckDB would optimize the query to an empty result.
Literal Placeholder(const iceberg::Type& type) {
  std::array<char, 18> space{};
  if (type.kind == Kind::kBinary) return std::string(protocol::PackNumeric(1, 0, space));
  if (type.kind == Kind::kString) return "?";
  return iceberg::DecodeLiteral(type, std::string(protocol::Column::For(type).width, '\0'));
}

// DuckDB merges two expressions if their constants compare equal, as 0 and -0 do. So -0 is sent as a function call.
bool IsNegativeZero(const Literal& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr && *number == 0 && std::signbit(*number);
}

// A plan names fields by their attribute numbers. 0 stands for none.
iceberg::FieldId FieldIdOf(const TableLayout& layout, int attnum) {
  const auto column = layout.Find(static_cast<AttrNumber>(attnum));
  return column ? layout.schema()[*column].id : attnum;
}

// Replaces the placeholders of EnginePlan::sql by DuckDB's $N, and adds their values to the request.
class Binder {
 public:
  Binder(const EnginePlan& plan, const std::vector<ParameterValues>& values, protocol::QueryRequest& request)
      : plan_(plan), values_(values), request_(request) {}

  std::string Sql() {
    std::string sql;
    std::string_view rest = plan_.sql;
    for (size_t open = rest.find('{'); open != std::string_view::npos; open = rest.find('{')) {
      const size_t close = rest.find('}', open);
      sql += rest.substr(0, open);
      sql += Replacement(std::string(rest.substr(open + 1, close - open - 1)));
      rest.remove_prefix(close + 1);
    }
    sql += rest;
    return sql;
  }

  Predicate Pruning(Predicate predicate, const TableLayout& layout) const {
    for (Predicate& operand : predicate.operands) operand = Pruning(std::move(operand), layout);
    predicate.field = FieldIdOf(layout, predicate.field);
    if (predicate.values.empty()) return predicate;
    const ParameterValues& values = values_[std::get<int64_t>(predicate.values[0])];
    if (!values) return {Predicate::Op::kUnknown};
    predicate.values = *values;
    return predicate;
  }

  // None if LIMIT is NULL or unknown.
  std::optional<protocol::FirstRows> FirstRows(const FirstRowsSpec& spec, const TableLayout& layout) const {
    protocol::FirstRows first = spec.order;
    first.field = FieldIdOf(layout, first.field);
    for (const int32 index : spec.count_parameters) {
      const ParameterValues& count = values_[index];
      if (!count || iceberg::IsNull(count->at(0))) return std::nullopt;
      first.count += std::get<int64_t>(count->at(0));
    }
    return first;
  }

 private:
  std::string Replacement(const std::string& placeholder) {
    if (placeholder == "I") return DateStyle == USE_ISO_DATES ? "TRUE" : "FALSE";
    if (placeholder[0] == 'C' || placeholder[0] == 'E') return FromCatalog(placeholder);
    const size_t index = std::stoul(placeholder);
    if (placeholder.ends_with('?')) return values_[index] && values_[index]->empty() ? "FALSE" : "TRUE";
    return placeholder.ends_with('*') ? AsList(index) : References(index);
  }

  const std::string& FromCatalog(const std::string& placeholder) {
    std::string& sql = from_catalog_[placeholder];
    if (!sql.empty()) return sql;
    const auto object = static_cast<Oid>(std::stoul(placeholder.substr(1)));
    if (placeholder[0] == 'C') {
      const Buffer collation = protocol::Encode(CollationForEngine(object).value());
      request_.parameters.push_back({{Kind::kBinary}, {std::string(collation.view())}});
    } else {
      const std::vector<std::string> labels = EnumLabels(object);
      request_.parameters.push_back({{Kind::kString}, {labels.begin(), labels.end()}, /*is_list=*/true});
    }
    return sql = std::format("${}", request_.parameters.size());
  }

  std::string AsList(size_t index) {
    const iceberg::Type& type = plan_.parameters[index].target;
    request_.parameters.push_back({type, values_[index].value_or(std::vector{Placeholder(type)}), /*is_list=*/true});
    return std::format("${}", request_.parameters.size());
  }

  // The SQL for {N}. A parameter that occurs several times is added to the request once.
  const std::string& References(size_t index) {
    std::string& sql = references_[index];
    if (sql.empty()) sql = AddToRequest(index);
    return sql;
  }

  std::string AddToRequest(size_t index) {
    const ParameterSpec& spec = plan_.parameters[index];
    const bool is_row_count = spec.use == Use::kLimit || spec.use == Use::kOffset;
    if (spec.use == Use::kArray) {
      // The last value is no element: it says whether the array itself is NULL.
      const std::vector<Literal> values = values_[index].value_or(std::vector{Placeholder(spec.target), Literal{true}});
      if (iceberg::IsNull(values.back())) return "NULL";
      request_.parameters.push_back({spec.target, {values.begin(), values.end() - 1}, /*is_list=*/true});
      return std::format("${}", request_.parameters.size());
    }
    if (values_[index] && values_[index]->size() > kMaxSeparateValues)
      return std::format("SELECT unnest({})", AsList(index));
    if (spec.use == Use::kValue && values_[index] && IsNegativeZero(values_[index]->at(0)))
      return CastTo("pg_negative_zero()", spec.target);
    const Literal placeholder = is_row_count ? Literal{int64_t{1}} : Placeholder(spec.target);
    const size_t count = spec.use == Use::kInterval ? 3 : 1;
    std::vector<std::string> parts;
    for (Literal& value : values_[index].value_or(std::vector<Literal>(count, placeholder))) {
      request_.parameters.push_back({spec.target, {std::move(value)}});
      parts.push_back(CastTo(std::format("${}", request_.parameters.size()), spec.target));
    }
    return parts.empty() ? "NULL" : Join(parts, ", ");
  }

  const EnginePlan& plan_;
  const std::vector<ParameterValues>& values_;
  protocol::QueryRequest& request_;
  std::map<size_t, std::string> references_;
  std::map<std::string, std::string> from_catalog_;
};

}  // namespace

iceberg::Schema InputSchema(const std::vector<ColumnSpec>& columns) {
  iceberg::Schema schema;
  for (const ColumnSpec& column : columns) {
    schema.push_back({.name = std::format("c{}", column.column),
                      .type = Codec::ForEngine(column.type, column.typmod, CurrentMemoryContext).type});
  }
  if (schema.empty()) schema.push_back({.name = "unused", .type = {Kind::kBoolean}});  // DuckDB needs a column.
  return schema;
}

protocol::QueryRequest BindPlan(const EnginePlan& plan, const std::vector<SharedLayout>& layouts,
                                const std::vector<ParameterValues>& values) {
  protocol::QueryRequest request;
  Binder binder(plan, values, request);
  request.sql = binder.Sql();
  for (const ScanSpec& spec : plan.scans) {
    const TableLayout& layout = *layouts.at(request.scans.size());
    protocol::TableScan& scan = request.scans.emplace_back();
    scan.part_of = spec.part_of;
    if (scan.part_of) continue;
    scan.predicate = binder.Pruning(spec.pruning, layout);
    scan.take_whole_files = plan.rows.deletes_matches || !spec.summaries.empty();
    for (const auto& [kind, attnum] : spec.summaries) scan.summaries.push_back({kind, FieldIdOf(layout, attnum)});
    if (spec.first_rows) scan.first_rows = binder.FirstRows(*spec.first_rows, layout);
    for (const AttrNumber attnum : spec.attnums) {
      const auto column = layout.Find(attnum);
      if (!column) throw InternalError("a plan names a column that its Iceberg table no longer has");
      scan.columns.push_back(layout.schema()[*column]);
      scan.columns.back().name = EngineName(layout, *column);
    }
  }
  for (const std::vector<ColumnSpec>& columns : plan.inputs) request.inputs.push_back({InputSchema(columns)});
  for (const CallSpec& call : plan.calls)
    request.calls.push_back(Codec::ForEngine(call.result_type, -1, CurrentMemoryContext).type);
  return request;
}

}  // namespace firn
