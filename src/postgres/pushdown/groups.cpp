// Nodes: aggregates, grouping sets and DISTINCT.

#include "common/text.h"
#include "postgres/pushdown/metadata_shortcuts.h"
#include "postgres/pushdown/nodes.h"

namespace firn {
namespace {

// A column of GROUP BY or DISTINCT.
struct Key {
  int column;
  Oid equality;
  Oid collation;
};
using Keys = std::vector<Key>;

Keys KeysFrom(int count, const AttrNumber* columns, const Oid* operators, const Oid* collations) {
  Keys keys;
  keys.reserve(count);
  for (int i = 0; i < count; ++i) keys.push_back({columns[i], operators[i], collations[i]});
  return keys;
}

Keys KeysOfNode(const auto& node) {
  return KeysFrom(node.numCols, node.grpColIdx, node.grpOperators, node.grpCollations);
}

std::string KeySql(const Key& key, const QueryBlock& rows) {
  ComparisonOf(key.equality);  // Throws for an operator that the engine lacks.
  return ComparisonKey(rows.Value(key.column), key.collation, /*is_ordered=*/false);
}

// Each set of a rollup is a prefix of its node's keys.
std::vector<Keys> GroupingSets(const Agg& top) {
  std::vector<Keys> sets;
  const auto add = [&](const Agg& rollup) {
    const Keys keys = KeysOfNode(rollup);
    for (const List* set : Each<List>(rollup.groupingSets))
      sets.emplace_back(keys.begin(), keys.begin() + list_length(set));
  };
  add(top);
  for (const Agg* rollup : Each<Agg>(top.chain)) add(*rollup);
  return sets;
}

class Grouping {
 public:
  // `sets` has one set, unless the query has grouping sets.
  Grouping(EngineQuery& query, Plan* plan, std::vector<Keys> sets, bool has_sets)
      : query_(query), plan_(plan), sets_(std::move(sets)), has_sets_(has_sets) {}

  Needed InputColumns(const Needed& needed) const {
    Needed columns = NeedsOf(plan_, needed)[OUTER_VAR];
    for (const Keys& set : sets_) {
      for (const Key& key : set) columns.insert(key.column);
    }
    return columns;
  }

  // For an aggregate with no GROUP BY, right above that scan. If metadata can answer all its calls, the files in which
  // every row matches need not be read.
  void SummarizeWholeFilesOf(size_t scan, const Needed& needed) {
    Needs outside_calls;
    std::vector<protocol::Summary> summaries;
    for (const Node* call : CallsFor(needed, outside_calls)) {
      const std::optional<protocol::Summary> summary = SummaryFor(query_, FIRN_AS(Aggref, call), plan_->lefttree);
      if (!summary) return;
      summaries.push_back(*summary);
    }
    query_.plan.scans.at(scan).summaries = std::move(summaries);
    summarized_scan_ = scan;
  }

  // With `is_plain`, there is one row even for no input.
  QueryBlock Run(QueryBlock input, const Needed& needed, bool keeps_order, bool is_plain) && {
    input_ = std::move(input);
    input_.RequireFiltered();
    input_.residual_inputs.clear();
    PrepareKeys();
    const std::vector<std::pair<int, OrderKey>> order = keeps_order ? OrderOfKeys() : decltype(order)();
    Needs outside_calls;
    const std::vector<Node*> calls = CallsFor(needed, outside_calls);
    KeepOrderForCollections(calls);
    query_.WrapInSubquery(input_);

    QueryBlock groups{.from = input_.from,
                      .has_unknown_order = keeps_order && input_.has_unknown_order,
                      .engine_rows = input_.engine_rows,
                      .streamed_rows = input_.streamed_rows};
    for (const auto& [column, key] : order) outside_calls[OUTER_VAR].insert(column);
    for (const int column : outside_calls[OUTER_VAR]) groups.columns[column].value = ValueOfGroup(column);
    ComputeAll(calls, needed, groups);
    groups.columns[0].value = Operand::Of("count(*)", INT8OID);
    query_.WrapInSubquery(groups, Clause(is_plain));

    for (auto [column, key] : order) {
      key.value = groups.Value(column);
      groups.order.push_back(std::move(key));
    }
    Expressions expressions(query_, {{OUTER_VAR, &groups}});
    for (size_t i = 0; i < calls.size(); ++i) expressions.Provide(calls[i], groups.Value(-static_cast<int>(i) - 1));
    return ApplyQualAndTargets(expressions, plan_, needed, groups);
  }

 private:
  std::vector<Node*> CallsFor(const Needed& needed, Needs& outside_calls) const {
    return FindCalls(
        Pg(list_concat_copy, NeededTargets(plan_, needed), plan_->qual),
        [](const Node* node) { return IsA(node, Aggref) || IsA(node, GroupingFunc); }, outside_calls);
  }

  // Where DuckDB must group by a ComparisonKey that differs from the value, as for a numeric, that becomes an input
  // column of its own, under the negated column number.
  void PrepareKeys() {
    for (const Keys& set : sets_) {
      for (const Key& key : set) {
        const Operand& value = input_.Value(key.column);
        const std::string sql = KeySql(key, input_);
        key_columns_[key.column] = sql == value.sql ? key.column : -key.column;
        if (sql != value.sql) input_.columns[-key.column].value = value.With(sql);
      }
    }
  }

  // The leading sort keys of the input that are grouping columns. A sorted aggregate returns its groups in that order.
  std::vector<std::pair<int, OrderKey>> OrderOfKeys() const {
    std::vector<std::pair<int, OrderKey>> order;
    for (const OrderKey& sorted : input_.order) {
      const auto key = std::ranges::find_if(
          key_columns_, [&](const auto& entry) { return input_.Value(entry.first).sql == sorted.value.sql; });
      if (key == key_columns_.end()) break;
      order.emplace_back(key->first, sorted);
    }
    return order;
  }

  const std::string& KeyColumn(int column) const { return input_.Value(key_columns_.at(column)).sql; }

  // A column outside any aggregate. Unless DuckDB groups by the value itself, it is taken from any row of the group: it
  // is equal in all of them, or DISTINCT ON leaves the choice open.
  Operand ValueOfGroup(int column) const {
    const Operand& value = input_.Value(column);
    if (key_columns_.contains(column) && key_columns_.at(column) > 0) return value;
    const std::string any = "first(" + value.sql + ")";
    query_.is_unrepeatable |= IsA(plan_, Unique);
    return value.With(has_sets_ && key_columns_.contains(column)
                          ? std::format("(CASE WHEN grouping({}) = 0 THEN {} END)", KeyColumn(column), any)
                          : any);
  }

  // string_agg and array_agg with no order of their own show that of their input, as a sorted subquery gives it.
  void KeepOrderForCollections(const std::vector<Node*>& calls) {
    const bool shows_order = std::ranges::any_of(calls, [](const Node* node) {
      const auto* call = FIRN_AS(Aggref, node);
      return call != nullptr && IsCollection(call->aggfnoid) && call->aggorder == NIL && call->aggdistinct == NIL;
    });
    if (shows_order && input_.has_unknown_order) throw NotPushable{"a collection in the order of its input"};
    const ptrdiff_t sorted_by_keys = has_sets_ ? 0 : std::ssize(OrderOfKeys());
    input_.order.erase(input_.order.begin(), shows_order ? input_.order.begin() + sorted_by_keys : input_.order.end());
  }

  // Whether each use of the call is `(call)[1]`.
  bool ShowsFirstOnly(const Node* call, const Needed& needed) const {
    int other_uses = 0;
    AnyNode(Pg(list_concat_copy, NeededTargets(plan_, needed), plan_->qual), [&](Node* node) {
      const auto* element = FIRN_AS(SubscriptingRef, node);
      const bool has_one_index =
          element != nullptr && element->reflowerindexpr == NIL && list_length(element->refupperindexpr) == 1;
      const auto* index = has_one_index ? FIRN_AS(Const, linitial(element->refupperindexpr)) : nullptr;
      if (index != nullptr && !index->constisnull && DatumGetInt32(index->constvalue) == 1 &&
          equal(element->refexpr, call))
        --other_uses;
      if (equal(node, call)) ++other_uses;
      return false;
    });
    return other_uses == 0;
  }

  void ComputeAll(const std::vector<Node*>& calls, const Needed& needed, QueryBlock& groups) const {
    constexpr int kFewestSumsToSplit = 4;
    const bool splits_sums = std::ranges::count_if(calls, [](const Node* node) {
                               const auto* call = FIRN_AS(Aggref, node);
                               return call != nullptr && AsShiftedSum(call->aggfnoid, call->args) != nullptr;
                             }) >= kFewestSumsToSplit;
    for (size_t i = 0; i < calls.size(); ++i) {
      Operand value = Compute(calls[i], {input_.order, splits_sums, ShowsFirstOnly(calls[i], needed)});
      if (summarized_scan_)
        value.sql = WithUnreadFiles(value, query_.plan.scans[*summarized_scan_].summaries[i], *summarized_scan_, i);
      groups.columns[-static_cast<int>(i) - 1].value = std::move(value);
    }
  }

  Operand Compute(Node* call, const AggregateUse& use) const {
    if (auto* aggregate = FIRN_AS(Aggref, call))
      return Expressions(query_, {{OUTER_VAR, &input_}}).Aggregate(aggregate, use);
    const List* columns = reinterpret_cast<GroupingFunc*>(call)->cols;
    std::vector<std::string> keys;
    keys.reserve(list_length(columns));
    for (int i = 0; i < list_length(columns); ++i) keys.push_back(KeyColumn(list_nth_int(columns, i)));
    return Operand::Of(has_sets_ ? "CAST(grouping(" + Join(keys, ", ") + ") AS INTEGER)" : "0", INT4OID);
  }

  std::string Clause(bool is_plain) const {
    std::vector<std::string> lists;
    for (const Keys& set : sets_) {
      std::vector<std::string> keys;
      keys.reserve(set.size());
      for (const Key& key : set) keys.push_back(KeyColumn(key.column));
      lists.push_back(Join(keys, ", "));
    }
    if (has_sets_) return " GROUP BY GROUPING SETS ((" + Join(lists, "), (") + "))";
    if (!lists[0].empty()) return " GROUP BY " + lists[0];
    // The planner drops constant grouping columns. Even if none is left, an empty input must give no group.
    return is_plain ? "" : " HAVING count(*) > 0";
  }

  EngineQuery& query_;
  Plan* plan_;
  const std::vector<Keys> sets_;
  const bool has_sets_;
  QueryBlock input_;
  std::map<int, int> key_columns_;  // For each grouping column, the column of `input_` that DuckDB groups by.
  std::optional<size_t> summarized_scan_;
};

}  // namespace

QueryBlock TranslateGrouping(EngineQuery& query, Plan* plan, const Needed& needed) {
  const auto* node = FIRN_AS(Agg, plan);
  if (node != nullptr && node->aggsplit != AGGSPLIT_SIMPLE) throw NotPushable{"a partial aggregate"};
  const bool has_sets = node != nullptr && node->groupingSets != NIL;
  std::vector<Keys> sets;
  if (has_sets) {
    sets = GroupingSets(*node);
  } else {
    sets.push_back(node != nullptr ? KeysOfNode(*node) : KeysOfNode(*reinterpret_cast<Group*>(plan)));
  }
  // DuckDB fills a hash table for each set at once, and each takes memory however few its rows are.
  constexpr size_t kMaxGroupingSets = 64;
  if (sets.size() > kMaxGroupingSets) throw NotPushable{"too many grouping sets"};
  // In a correlated subquery, DuckDB gets empty grouping sets wrong for an outer row that has no inner rows: it returns
  // one total however many such sets there are, and grouping() is NULL.
  if (has_sets && IsCorrelated(query, plan) && std::ranges::any_of(sets, &Keys::empty))
    throw NotPushable{"a grand total for each row of an outer query"};
  RequireKnownAggregates(plan, needed);
  Grouping grouping(query, plan, sets, has_sets);
  const size_t first_scan = query.plan.scans.size();
  const int fallible_before = query.fallible_calls;
  QueryBlock input = TranslatePlan(query, plan->lefttree, grouping.InputColumns(needed));
  const bool is_plain = node != nullptr && node->aggstrategy == AGG_PLAIN;
  if (is_plain && !has_sets && AsUntranslatedScan(plan->lefttree) != nullptr && query.fallible_calls == fallible_before)
    grouping.SummarizeWholeFilesOf(first_scan, needed);
  const bool is_sorted = node == nullptr || (node->aggstrategy == AGG_SORTED && node->chain == NIL);
  return std::move(grouping).Run(std::move(input), needed, is_sorted, is_plain);
}

QueryBlock TranslateUnique(EngineQuery& query, Unique* plan, const Needed& needed) {
  const Keys keys = KeysFrom(plan->numCols, plan->uniqColIdx, plan->uniqOperators, plan->uniqCollations);
  Grouping grouping(query, &plan->plan, {keys}, false);
  const Needed columns = grouping.InputColumns(needed);
  QueryBlock rows = TranslatePlan(query, plan->plan.lefttree, columns);
  // The first sort key that is not a DISTINCT column, and so orders the rows within a group.
  const auto first_within = std::ranges::find_if(rows.order, [&](const OrderKey& sorted) {
    return std::ranges::none_of(keys, [&](const Key& key) { return rows.Value(key.column).sql == sorted.value.sql; });
  });
  if (rows.has_unknown_order && columns.size() > keys.size()) throw NotPushable{"an order that comes from PostgreSQL"};
  if (first_within == rows.order.end())
    return std::move(grouping).Run(std::move(rows), needed, /*keeps_order=*/true, /*is_plain=*/false);

  // DISTINCT ON: the first row of each group.
  for (const Key& key : keys) ComparisonOf(key.equality);
  const auto sorted_by_keys = first_within - rows.order.begin();
  rows.RequireFiltered();
  query.WrapInSubquery(rows);
  std::vector<std::string> partition;
  partition.reserve(keys.size());
  for (const Key& key : keys)
    partition.push_back(ComparisonKey(rows.Value(key.column), key.collation, /*is_ordered=*/false));
  const std::string within = OrderBy(std::span(rows.order).subspan(sorted_by_keys));
  query.WrapInSubquery(rows, std::format(" QUALIFY row_number() OVER ({}{}{}) = 1",
                                         partition.empty() ? "" : "PARTITION BY ", Join(partition, ", "), within));
  query.is_unrepeatable = true;
  rows.only_passes_rows = false;
  Expressions expressions(query, {{OUTER_VAR, &rows}});
  return ApplyQualAndTargets(expressions, &plan->plan, needed, rows);
}

}  // namespace firn
