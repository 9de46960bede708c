#include "postgres/files/statements.h"

#include <sys/stat.h>
#include <algorithm>

#include "common/text.h"
#include "common/url.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/ddl/create_table.h"
#include "postgres/files/copy_from.h"
#include "postgres/files/copy_to.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"

namespace firn {
namespace {

// Whether PostgreSQL's own COPY would refuse the option or its format.
bool IsOurCopyOption(DefElem* option) {
  const std::string_view name = option->defname;
  if (name == "format") {
    const std::string format = AsciiLower(Pg(defGetString, option));
    return format == "parquet" || format == "json" || format == "jsonl" || format == "iceberg";
  }
  const bool is_shared = name == "header" || name == "delimiter" || name == "quote" || name == "escape" ||
                         name == "null" || name == "encoding";
  return !is_shared && FileOptions::Has(name);
}

bool IsSource(const DefElem* option) {
  return std::strcmp(option->defname, "load_from") == 0 || std::strcmp(option->defname, "definition_from") == 0;
}

}  // namespace

bool IsFileCopy(Node* statement) {
  const auto* copy = FIRN_AS(CopyStmt, statement);
  if (copy == nullptr || copy->filename == nullptr || copy->is_program || !IsExtensionInstalled()) return false;
  const std::string path = copy->filename;
  if (!SchemeOf(path).empty() || std::ranges::any_of(Each<DefElem>(copy->options), IsOurCopyOption)) return true;
  if (!path.starts_with('/')) return false;
  struct stat status{};
  const bool is_pattern =
      copy->is_from && path.find_first_of("*?") != std::string::npos && stat(path.c_str(), &status) != 0;
  const bool has_format = std::ranges::any_of(
      Each<DefElem>(copy->options), [](const DefElem* option) { return std::strcmp(option->defname, "format") == 0; });
  // Existing scripts keep COPY's text format in files that end in .csv, .txt or .json, so those stay PostgreSQL's.
  const std::string name = AsciiLower(path);
  return is_pattern || CompressionByName(path) ||
         (!has_format && (name.ends_with(".parquet") || name.ends_with(".jsonl") || name.ends_with(".ndjson")));
}

uint64_t RunFileCopy(const CopyStmt* statement, const char* text, QueryEnvironment* environment) {
  if (statement->is_from) Pg(PreventCommandIfParallelMode, "COPY");
  ParseState* parser = Pg(make_parsestate, static_cast<ParseState*>(nullptr));
  parser->p_sourcetext = text;
  parser->p_queryEnv = environment;
  return statement->is_from ? CopyFromFiles(statement, parser) : CopyToFile(statement, parser);
}

bool FileLoad::IsAskedFor(Node* statement) {
  const auto* create = FIRN_AS(CreateStmt, statement);
  return create != nullptr && std::ranges::any_of(Each<DefElem>(create->options), IsSource) && IsExtensionInstalled();
}

FileLoad::FileLoad(CreateStmt* statement) : name_(statement->relation) {
  Pg(PreventCommandIfReadOnly, "CREATE TABLE");
  List* ours = NIL;
  for (DefElem* option : Each<DefElem>(std::exchange(statement->options, NIL))) {
    // For an Iceberg table, compression is the codec of its own data files, and stays in the statement. Reading does
    // not need the option, since a file's content shows its compression.
    const bool is_compression = std::strcmp(option->defname, "compression") == 0;
    const bool is_ours = IsSource(option) ||
                         (is_compression ? !CreatesIcebergTable(AsNode(statement)) : FileOptions::Has(option->defname));
    List*& list = is_ours ? ours : statement->options;
    list = Pg(lappend, list, option);
  }
  OptionList options = OptionList::From(ours);
  options_ = FileOptions::Take(options);
  if (options.items().size() > 1) {
    throw Error(sqlstate::kInvalidParameterValue, "load_from and definition_from cannot be given together", {},
                "load_from defines the table too.");
  }
  pattern_ = options.items()[0].second;
  CheckMayRead(pattern_);

  Oid existing = InvalidOid;
  const Oid schema = Pg(RangeVarGetAndCheckCreationNamespace, statement->relation, NoLock, &existing);
  if (OidIsValid(existing)) return;  // PostgreSQL raises the error, or the NOTICE of IF NOT EXISTS.
  loads_ = options.Find("load_from") != nullptr;
  if (statement->tableElts != NIL || statement->inhRelations != NIL || statement->ofTypename != nullptr) return;
  rows_ = FileRows::Open(pattern_, options_, {}, FileRows::Purpose::kLoad);
  const std::string columns = Join(rows_->DefineColumns({schema, name_->relname}), ", ");
  statement->tableElts = reinterpret_cast<CreateStmt*>(ParseSql("CREATE TABLE t (" + columns + ")")->stmt)->tableElts;
}

void FileLoad::Finish() {
  if (!loads_) {
    if (rows_) rows_->ReportNotes();
    return;
  }
  const Oid relid = Pg([&] { return get_relname_relid(name_->relname, RangeVarGetCreationNamespace(name_)); });
  if (!rows_) {  // The statement has declared the columns.
    const std::vector<TargetColumn> targets = TargetsOf(OpenRelation(relid, NoLock).get(), NIL);
    rows_ = FileRows::Open(pattern_, options_, targets, FileRows::Purpose::kLoad);
  }
  LoadRows(relid, *rows_);
}

}  // namespace firn
