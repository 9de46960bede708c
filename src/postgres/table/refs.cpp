#include "postgres/table/refs.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "postgres/client/engine_call.h"

namespace firn {
namespace {

using ReportKind = protocol::ReportRequest::Kind;

enum RefColumn : uint8_t { kName, kType, kSnapshotId, kRefMayHaveRows, kBranchId };
enum SnapshotColumn : uint8_t { kSequence = 2, kSnapshotMayHaveRows = 7 };

protocol::ReportRequest::Reply Report(ReportKind kind, const std::string& location) {
  return location.empty() ? protocol::ReportRequest::Reply{} : AskEngine(protocol::ReportRequest{kind, location}, {});
}

std::set<int64_t> SequenceNumbers(const std::string& location, bool only_with_rows) {
  std::set<int64_t> sequences;
  for (const auto& row : Report(ReportKind::kSnapshots, location)) {
    if (!only_with_rows || std::get<bool>(row.at(kSnapshotMayHaveRows)))
      sequences.insert(std::get<int64_t>(row.at(kSequence)));
  }
  return sequences;
}

std::optional<int64_t> Last(const std::set<int64_t>& numbers) {
  return numbers.empty() ? std::nullopt : std::optional(*numbers.rbegin());
}

}  // namespace

std::string TableRef::Description() const { return (is_branch ? "branch " : "tag ") + Quoted(name); }

std::vector<TableRef> RefsOf(const std::string& location) {
  std::vector<TableRef> refs;
  for (const auto& row : Report(ReportKind::kRefs, location)) {
    const auto text = [&](RefColumn column) { return std::get<std::string>(row.at(column)); };
    if (text(kName) == "main") continue;
    refs.push_back({text(kName), text(kType) == "branch", std::get<int64_t>(row.at(kSnapshotId)),
                    std::get<bool>(row.at(kRefMayHaveRows)), text(kBranchId)});
  }
  return refs;
}

std::optional<TableRef> FindBranch(const std::string& location, const std::string& name) {
  for (TableRef& ref : RefsOf(location)) {
    if (ref.is_branch && ref.name == name) return std::move(ref);
  }
  return std::nullopt;
}

std::optional<int64_t> FirstSequence(const std::string& location) {
  const std::set<int64_t> sequences = SequenceNumbers(location, /*only_with_rows=*/false);
  return sequences.empty() ? std::nullopt : std::optional(*sequences.begin());
}

std::optional<int64_t> LastSequence(const std::string& location) {
  return Last(SequenceNumbers(location, /*only_with_rows=*/false));
}

std::optional<int64_t> LastSequenceWithRows(const std::string& location) {
  return Last(SequenceNumbers(location, /*only_with_rows=*/true));
}

}  // namespace firn
