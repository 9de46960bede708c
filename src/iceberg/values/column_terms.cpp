#include "iceberg/values/column_terms.h"

#include <cctype>
#include <charconv>

#include "common/error.h"
#include "common/text.h"

namespace firn::iceberg {
namespace {

constexpr char kPartitionHint[] =
    "List columns or the transforms year(c), month(c), day(c), hour(c), bucket(n, c) and truncate(n, c), separated by "
    "commas.";
constexpr char kSortHint[] =
    "List columns separated by commas, each with an optional ASC or DESC and NULLS FIRST or NULLS LAST.";

class TermParser {
 public:
  TermParser(std::string_view option, std::string_view text, const char* hint)
      : option_(option), text_(text), rest_(text), hint_(hint) {}

  ColumnTerms List(ColumnTerm (TermParser::*term)()) {
    ColumnTerms terms;
    if (AtEnd()) return terms;
    do {
      terms.push_back((this->*term)());
    } while (Take(','));
    if (!AtEnd()) Expected("a comma");
    return terms;
  }

  ColumnTerm PartitionTerm() {
    std::string name = Name();
    if (!Take('(')) return {std::move(name)};
    ColumnTerm term{.transform = TransformNamed(name)};
    if (term.transform.TakesParameter()) {
      term.transform.parameter = PositiveNumber();
      if (!Take(',')) Expected("a comma");
    }
    term.column = Name();
    if (!Take(')')) Expected("a closing parenthesis");
    return term;
  }

  ColumnTerm SortTerm() {
    ColumnTerm term{Name()};
    term.descending = !TakeWord("asc") && TakeWord("desc");
    term.nulls_first = term.descending;  // As in ORDER BY.
    if (TakeWord("nulls")) {
      term.nulls_first = TakeWord("first");
      if (!term.nulls_first && !TakeWord("last")) Expected("FIRST or LAST");
    }
    return term;
  }

 private:
  [[noreturn]] void Fail(const std::string& detail) const {
    throw Error(sqlstate::kInvalidParameterValue, "invalid " + std::string(option_) + " " + Quoted(text_), detail,
                hint_);
  }

  [[noreturn]] void Expected(const std::string& what) {
    Fail("Expected " + what + (AtEnd() ? " at the end." : " at " + Quoted(rest_) + "."));
  }

  void SkipSpaces() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0])) != 0) rest_.remove_prefix(1);
  }

  bool AtEnd() {
    SkipSpaces();
    return rest_.empty();
  }

  bool Take(char symbol) {
    if (AtEnd() || rest_[0] != symbol) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view PeekWord() {
    SkipSpaces();
    size_t length = 0;
    for (const unsigned char c : rest_) {
      if (c < 0x80 && std::isalnum(c) == 0 && c != '_' && c != '$') break;
      ++length;
    }
    return rest_.substr(0, length);
  }

  bool TakeWord(std::string_view word) {
    if (AsciiLower(PeekWord()) != word) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string Name() {
    if (Take('"')) return RestOfQuotedName();
    const std::string_view word = PeekWord();
    if (word.empty() || std::isdigit(static_cast<unsigned char>(word[0])) != 0) Expected("a column name");
    rest_.remove_prefix(word.size());
    return AsciiLower(word);
  }

  std::string RestOfQuotedName() {
    std::string name;
    while (true) {
      const size_t quote = rest_.find('"');
      if (quote == std::string_view::npos) Fail("A quoted name is not closed.");
      name += rest_.substr(0, quote);
      rest_.remove_prefix(quote + 1);
      if (!rest_.starts_with('"')) return name;
      name += '"';
      rest_.remove_prefix(1);
    }
  }

  int32_t PositiveNumber() {
    const std::string_view word = PeekWord();
    int32_t number = 0;
    const char* end = std::from_chars(word.data(), word.data() + word.size(), number).ptr;
    if (number <= 0 || end != word.data() + word.size()) Expected("a number from 1 to 2147483647");
    rest_.remove_prefix(word.size());
    return number;
  }

  Transform TransformNamed(const std::string& name) const {
    for (const Transform::Name known : Transform::kNames) {
      if (known == Transform::Name::kVoid) continue;
      const Transform transform{known};
      const bool is_plural = transform.IsTemporal() && name == std::string(transform.Word()) + "s";  // Spark's.
      if (name == transform.Word() || is_plural) return transform;
    }
    Fail("There is no transform " + Quoted(name) + ".");
  }

  std::string_view option_;
  std::string_view text_;
  std::string_view rest_;
  const char* hint_;
};

std::string FormatTerm(const ColumnTerm& term) {
  std::string text = IsPlainName(term.column) ? term.column : SqlIdentifier(term.column);
  const Transform& transform = term.transform;
  if (transform.TakesParameter()) text = std::to_string(transform.parameter) + ", " + text;
  if (transform.name != Transform::Name::kIdentity) text = std::string(transform.Word()) + "(" + text + ")";
  if (term.descending) text += " DESC";
  if (term.nulls_first != term.descending) text += term.nulls_first ? " NULLS FIRST" : " NULLS LAST";
  return text;
}

// Iceberg's Java library refuses two time transforms of one column.
bool Repeats(const ColumnTerm& a, const ColumnTerm& b) {
  return a.column == b.column && (a.transform == b.transform || (a.transform.IsTemporal() && b.transform.IsTemporal()));
}

}  // namespace

ColumnTerms ParsePartitionBy(std::string_view text) {
  return TermParser("partition_by", text, kPartitionHint).List(&TermParser::PartitionTerm);
}

ColumnTerms ParseSortBy(std::string_view text) {
  return TermParser("sort_by", text, kSortHint).List(&TermParser::SortTerm);
}

std::string FormatTerms(const ColumnTerms& terms) {
  std::vector<std::string> parts;
  parts.reserve(terms.size());
  for (const ColumnTerm& term : terms) parts.push_back(FormatTerm(term));
  return Join(parts, ", ");
}

void CheckTerms(std::string_view option, const ColumnTerms& terms, const Schema& schema) {
  const std::string name(option);
  for (auto term = terms.begin(); term != terms.end(); ++term) {
    const Field* column = FindColumn(schema, term->column);
    if (column == nullptr) {
      throw Error(sqlstate::kUndefinedColumn, "column " + Quoted(term->column) + " in " + name + " does not exist", {},
                  "Name a stored column of the table, in double quotes if it has capitals or symbols.");
    }
    if (!term->transform.Accepts(column->type)) {
      throw Error(sqlstate::kDatatypeMismatch, "cannot use " + FormatTerm(*term) + " in " + name,
                  "Column " + Quoted(term->column) + " has the Iceberg type " + TypeName(column->type) + ".",
                  "year, month and day take dates and timestamps; hour takes timestamps; truncate takes integers, "
                  "numeric, text and bytea; bucket takes no boolean or float; arrays, composites and intervals "
                  "cannot be used.");
    }
    for (auto earlier = terms.begin(); earlier != term; ++earlier) {
      if (!Repeats(*earlier, *term)) continue;
      throw Error(sqlstate::kInvalidParameterValue,
                  FormatTerm(*term) + " in " + name + " repeats " + FormatTerm(*earlier), {}, "Keep one of the two.");
    }
  }
}

}  // namespace firn::iceberg
