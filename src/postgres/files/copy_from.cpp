#include "postgres/files/copy_from.h"

#include <format>
#include <functional>

#include "common/text.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/versions/copy.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "commands/copyfrom_internal.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
}

namespace firn {
namespace {

constexpr char kDefaultMarker[] = "\\D";

// Runs CopyFrom with a callback as its data source. COPY would fill its whole buffer if it could, but is given only one
// piece, such as a row, at a time. So the file and line that the source has last noted are those of COPY's current row.
class CopyFeed {
 public:
  using Source = std::function<bool(std::string& piece, CopyFromState copy)>;

  explicit CopyFeed(Source source) : source_(std::move(source)), outer_(std::exchange(current, this)) {}
  CopyFeed(const CopyFeed&) = delete;
  CopyFeed& operator=(const CopyFeed&) = delete;
  ~CopyFeed() { current = outer_; }

  uint64_t Run(ParseState* parser, Relation table, Node* filter, List* columns, List* options, bool has_no_values) {
    const CommandId command = GetCurrentCommandId(false);
    copy_ = Pg([&] { return BeginCopyFrom(parser, table, filter, nullptr, false, Read, columns, options); });
    if (has_no_values) LeaveOnlyColumnToDefault(copy_);
    const uint64_t count = Pg(CopyFrom, copy_);
    Pg(EndCopyFrom, copy_);
    FinishWrites(command);
    return count;
  }

 private:
  static int Read(void* out, int least, int most) {
    return Enter([&] { return current->Fill(static_cast<char*>(out), least, most); });
  }

  int Fill(char* out, int least, int most) {
    size_t count = 0;
    while (std::cmp_less(count, least)) {
      if (position_ == piece_.size()) {
        piece_.clear();
        position_ = 0;
        MemoryContextReset(scratch_.get());
        const InContext scope(scratch_.get());
        if (!source_(piece_, copy_)) break;
      }
      const size_t copied = piece_.copy(out + count, most - count, position_);
      position_ += copied;
      count += copied;
    }
    return static_cast<int>(count);
  }

  static inline CopyFeed* current = nullptr;  // COPY's callback has no argument for it.
  Source source_;
  CopyFeed* const outer_;  // A trigger may run a COPY of its own.
  CopyFromState copy_ = nullptr;
  OwnedContext scratch_;
  std::string piece_;
  size_t position_ = 0;
};

// A row in COPY's text format.
void AppendCopyLine(const FileRows::Values& values, std::string& line) {
  for (const std::optional<std::string>& value : values) {
    if (&value != values.data()) line += '\t';
    if (!value || value == FileRows::kDefaultValue) {
      line += value ? kDefaultMarker : "\\N";
      continue;
    }
    for (const char c : *value) {
      if (c == '\t') {
        line += "\\t";
      } else if (c == '\n') {
        line += "\\n";
      } else if (c == '\r') {
        line += "\\r";
      } else {
        if (c == '\\') line += '\\';
        line += c;
      }
    }
  }
  line += '\n';
}

// A row with a value that Convert refuses never reaches COPY, so ON_ERROR ignore and REJECT_LIMIT are applied here.
bool NextGoodRow(FileRows& rows, FileRows::Values& values, CopyFromState copy) {
  for (;;) {
    try {
      return rows.Next(values);
    } catch (const BadValue& error) {
      if (!SkipBadRow(copy, error)) throw;
    }
    MemoryContextReset(CurrentMemoryContext);
  }
}

// The table of a COPY FROM, opened with the checks that PostgreSQL's DoCopy makes.
class CopyTarget {
 public:
  CopyTarget(Oid relid, List* columns, ParseState* parser)
      : table_(relid, RowExclusiveLock), parser_(parser), targets_(TargetsOf(table_.get(), columns)) {
    if (!table_->rd_islocaltemp) Pg(PreventCommandIfReadOnly, "COPY FROM");
    item_ = Pg(
        [&] { return addRangeTableEntryForRelation(parser, table_.get(), RowExclusiveLock, nullptr, false, false); });
    Bitmapset* written = nullptr;
    for (const TargetColumn& target : targets_)
      written = Pg(bms_add_member, written, target.attnum - FirstLowInvalidHeapAttributeNumber);
    CheckInsertPermission(parser, item_, written);
    if (Pg(check_enable_rls, relid, InvalidOid, false) == RLS_ENABLED) {
      throw Error(sqlstate::kFeatureNotSupported, "COPY FROM not supported with row-level security", {},
                  "Make a foreign table over the files, and INSERT from it.");
    }
  }

  // Takes COPY's WHERE clause, which may be null.
  void SetFilter(Node* condition) {
    if (condition == nullptr) return;
    filter_ = Pg([&] {
      addNSItemToQuery(parser_, item_, false, true, true);
      Node* test =
          transformWhereClause(parser_, static_cast<Node*>(copyObjectImpl(condition)), EXPR_KIND_COPY_WHERE, "WHERE");
      assign_expr_collations(parser_, test);
      return AsNode(make_ands_implicit(reinterpret_cast<Expr*>(eval_const_expressions(nullptr, test))));
    });
    // System columns and generated columns have no value yet when COPY evaluates the condition.
    const auto is_computed_later = [&](Node* node) {
      const auto* column = FIRN_AS(Var, node);
      return column != nullptr &&
             (column->varattno <= 0 || TupleDescAttr(table_->rd_att, column->varattno - 1)->attgenerated != 0);
    };
    if (!AnyNode(filter_, is_computed_later)) return;
    throw Error(sqlstate::kFeatureNotSupported, "the WHERE of COPY FROM can name plain columns only");
  }

  const std::vector<TargetColumn>& columns() const { return targets_; }

  // Takes FORCE_NULL or FORCE_NOT_NULL.
  void Force(const DefElem* option, bool TargetColumn::* flag) {
    List* names = FIRN_AS(List, option->arg);
    if (names == NIL && FIRN_AS(A_Star, option->arg) == nullptr) {
      throw Error(sqlstate::kInvalidParameterValue,
                  "argument to option " + Quoted(option->defname) + " must be a list of column names");
    }
    for (const TargetColumn& named : names == NIL ? targets_ : TargetsOf(table_.get(), names)) {
      const auto target = std::ranges::find(targets_, named.attnum, &TargetColumn::attnum);
      if (target == targets_.end()) {
        throw Error(sqlstate::kInvalidColumnReference,
                    std::format("column {} of {} is not referenced by COPY", Quoted(named.name), option->defname));
      }
      (*target).*flag = true;
    }
  }

  uint64_t Load(FileRows& rows, OptionList options) {
    const std::vector<TargetColumn> all = targets_;
    rows.Start(targets_);
    // The files may fill no column at all, as with JSON records that are all {}. But to BeginCopyFrom an empty column
    // list means every column. So it is given one, which LeaveOnlyColumnToDefault then takes away.
    const bool has_no_values = targets_.empty() && !all.empty();
    if (has_no_values) targets_.push_back(all[0]);
    if (options.Find("default") != nullptr) options.Set("default", kDefaultMarker);
    options.Set("encoding", "UTF8");
    FileRows::Values values;
    std::string file;
    MemoryContext memory = CurrentMemoryContext;
    CopyFeed feed([&](std::string& line, CopyFromState copy) {
      // An error from `rows` names its own line, so COPY's context must not add that of the row before. For errors that
      // COPY raises itself, its line number and table name are set to say where the row came from.
      HideLineInErrors(copy, true);
      const bool has_row = NextGoodRow(rows, values, copy);
      HideLineInErrors(copy, false);
      if (!has_row) return false;
      copy->cur_lineno = rows.line;
      if (file != rows.file) {
        file = rows.file;
        copy->cur_relname =
            Pg(MemoryContextStrdup, memory, ToServerText(NameOf(table_.get()) + ", file " + Quoted(file)));
      }
      AppendCopyLine(values, line);
      return true;
    });
    const uint64_t count = Run(feed, options, has_no_values);
    rows.ReportNotes();
    return count;
  }

  // For the formats text and binary. PostgreSQL parses the bytes, and the engine only fetches and decompresses them.
  uint64_t LoadVerbatim(const std::string& url, const OptionList& options) {
    EngineCall call(protocol::ReadFileRequest{url});
    bool has_ended = false;
    CopyFeed feed([&](std::string& bytes, CopyFromState /*copy*/) {
      Buffer piece;
      has_ended = has_ended || !call.ReceivePiece(piece);
      bytes = piece.view();
      return !has_ended;
    });
    return Run(feed, options);
  }

 private:
  uint64_t Run(CopyFeed& feed, const OptionList& options, bool has_no_values = false) {
    List* columns = NIL;
    for (const TargetColumn& target : targets_)
      columns = Pg(lappend, columns, Pg(makeString, ToServerText(target.name)));
    return feed.Run(parser_, table_.get(), filter_, columns, options.ToDefinitions(), has_no_values);
  }

  const OpenRelation table_;
  ParseState* parser_;
  std::vector<TargetColumn> targets_;
  ParseNamespaceItem* item_ = nullptr;
  Node* filter_ = nullptr;
};

void CheckNoCsvOptions(const OptionList& given, const FileOptions& options) {
  for (const std::string name : {"force_null", "force_not_null", "default", "header"}) {
    const bool is_used = name == "header" ? options.header_must_match : given.Find(name) != nullptr;
    if (!is_used) continue;
    throw Error(sqlstate::kFeatureNotSupported, "the option " + Quoted(name) + " is for CSV files only", {},
                "Leave it out.");
  }
}

}  // namespace

uint64_t CopyFromFiles(const CopyStmt* statement, ParseState* parser) {
  const std::string pattern = ToUtf8(statement->filename);
  CheckMayRead(pattern);
  CopyTarget target(Pg([&] { return RangeVarGetRelid(statement->relation, RowExclusiveLock, false); }),
                    statement->attlist, parser);
  target.SetFilter(statement->whereClause);
  OptionList all = OptionList::From(statement->options);
  OptionList others = all;  // What is left in it goes to PostgreSQL's COPY.
  FileOptions options = FileOptions::Take(others);
  if (options.format != FileFormat::kCopyText && options.format != FileFormat::kCopyBinary) {
    if (const std::string* marker = others.Find("default")) options.default_marker = *marker;
    if (options.default_marker == options.null)
      throw InvalidOptionValue("default", options.null, "unlike the option null");
    for (const DefElem* option : Each<DefElem>(statement->options)) {
      const std::string_view name = option->defname;
      if (name != "force_null" && name != "force_not_null") continue;
      target.Force(option, name == "force_null" ? &TargetColumn::forces_null : &TargetColumn::forces_not_null);
      others.Remove(name);
    }
    const auto rows = FileRows::Open(pattern, options, target.columns(), FileRows::Purpose::kLoad);
    if (rows->format() != FileFormat::kCsv) CheckNoCsvOptions(all, options);
    return target.Load(*rows, others);
  }
  all.Remove("compression");
  uint64_t count = 0;
  for (const std::string& url : ListFiles(pattern)) count += target.LoadVerbatim(url, all);
  return count;
}

uint64_t LoadRows(Oid relid, FileRows& rows) {
  Pg(CommandCounterIncrement);
  Pg([] {
    PushCopiedSnapshot(GetActiveSnapshot());
    UpdateActiveSnapshotCommandId();
  });
  const uint64_t count = CopyTarget(relid, NIL, Pg(make_parsestate, static_cast<ParseState*>(nullptr))).Load(rows, {});
  Pg(PopActiveSnapshot);
  return count;
}

}  // namespace firn
