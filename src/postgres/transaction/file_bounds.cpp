#include "postgres/transaction/file_bounds.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "postgres/catalog/records.h"
#include "postgres/client/engine_call.h"

namespace firn {
namespace {

constexpr size_t kMostCachedBounds = 256;
constexpr char kNoBound[] = "-";

struct VersionBounds {
  std::string metadata_location;
  std::map<iceberg::FieldId, std::string> stored;  // As Describe gives them. It needs a type to read them.
  std::map<iceberg::FieldId, iceberg::ValueRange> ranges;
};
std::map<Oid, VersionBounds> cached_bounds;

// docs/storage.md has the form.
std::string Describe(const iceberg::Field& column, const iceberg::ValueRange& range) {
  const auto hex = [&](const iceberg::Literal& bound) {
    return iceberg::IsNull(bound) ? kNoBound : Hex(iceberg::EncodeLiteral(column.type, bound));
  };
  return std::format("{}:{:d}:{:d}:{}:{}", column.id, range.may_have_nulls, range.may_have_values, hex(range.lower),
                     hex(range.upper));
}

iceberg::ValueRange Parse(const iceberg::Field& column, const std::string& text) {
  const std::vector<std::string> parts = Split(text, ':');
  const auto bound = [&](size_t i) {
    return parts.at(i) == kNoBound ? iceberg::Literal{} : iceberg::DecodeLiteral(column.type, FromHex(parts[i]));
  };
  return {parts.at(1) == "1", false, parts.at(2) == "1", bound(3), bound(4)};
}

VersionBounds& BoundsOfVersion(Oid relid, const std::string& location) {
  if (const auto found = cached_bounds.find(relid);
      found != cached_bounds.end() && found->second.metadata_location == location)
    return found->second;
  VersionBounds bounds{location};
  for (std::string& column : Split(FindStoredBounds(relid, location), ' ')) {
    if (!column.empty()) bounds.stored.emplace(std::stoi(column), column);
  }
  if (cached_bounds.size() >= kMostCachedBounds) cached_bounds.clear();
  return cached_bounds.insert_or_assign(relid, std::move(bounds)).first->second;
}

}  // namespace

const iceberg::ValueRange& BoundsOf(Oid relid, const std::string& metadata_location, const iceberg::Field& column) {
  VersionBounds& bounds = BoundsOfVersion(relid, metadata_location);
  if (const auto known = bounds.ranges.find(column.id); known != bounds.ranges.end()) return known->second;
  const auto stored = bounds.stored.find(column.id);
  iceberg::ValueRange range = stored != bounds.stored.end()
                                  ? Parse(column, stored->second)
                                  : AskEngine(protocol::BoundsRequest{metadata_location, {column}}, {}).at(0);
  return bounds.ranges[column.id] = std::move(range);
}

bool StoredBoundsRuleOut(Oid relid, const protocol::TableScan& scan, const iceberg::Schema& schema) {
  const protocol::TableView& view = scan.view;
  if (view.external || !view.files.empty() || !view.rows.empty()) return false;
  if (view.metadata_location.empty()) return true;
  const VersionBounds& bounds = BoundsOfVersion(relid, view.metadata_location);
  const auto is_stored = [&](const iceberg::Field& column) { return bounds.stored.contains(column.id); };
  if (const auto any = std::ranges::find_if(schema, is_stored); any != schema.end()) {
    const iceberg::ValueRange& range = BoundsOf(relid, view.metadata_location, *any);
    if (!range.may_have_values && !range.may_have_nulls) return true;
  }
  const auto rules_out = [&](const auto& self, iceberg::Predicate condition) -> bool {
    const auto for_part = [&](const iceberg::Predicate& part) { return self(self, part); };
    if (condition.op == iceberg::Predicate::Op::kAnd) return std::ranges::any_of(condition.operands, for_part);
    if (condition.op == iceberg::Predicate::Op::kOr) return std::ranges::all_of(condition.operands, for_part);
    const iceberg::Field* column = iceberg::FindField(schema, condition.field);
    if (column == nullptr || !is_stored(*column) || !iceberg::IsKeyCondition(condition, column->type)) return false;
    iceberg::NormalizeKeyCondition(condition);
    return !MayMeet(BoundsOf(relid, view.metadata_location, *column), condition);
  };
  return !bounds.stored.empty() && rules_out(rules_out, scan.predicate);
}

void StoreBounds(const TableLayout& layout) {
  protocol::BoundsRequest request{NewestPointer(layout.relid).metadata_location};
  std::ranges::copy_if(layout.schema(), std::back_inserter(request.columns), [](const iceberg::Field& column) {
    return !column.type.IsNested() && !column.type.IsFloating();
  });
  const std::vector<iceberg::ValueRange> ranges = AskEngine(request, {});
  std::vector<std::string> described;
  described.reserve(ranges.size());
  for (size_t i = 0; i < ranges.size(); ++i) described.push_back(Describe(request.columns[i], ranges[i]));
  ReplaceStoredBounds(layout.relid, request.metadata_location, Join(described, " "));
  cached_bounds.erase(layout.relid);
}

}  // namespace firn
