#include "postgres/files/copy_to.h"

#include <set>

#include "common/text.h"
#include "postgres/client/write_stream.h"
#include "postgres/files/file_rows.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/row_receiver.h"
#include "postgres/pg/sql.h"
#include "postgres/pg/versions/copy.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

// Streams bytes to the engine, which compresses them and replaces the file at Finish.
class ByteExport {
 public:
  explicit ByteExport(protocol::ExportRequest request) : call_(std::move(request)) {}

  void Write(std::string_view bytes) {
    pending_.Append(bytes);
    if (pending_.size() >= WriteStream::kBatchBytes) Send();
  }

  void Finish() {
    Send();
    call_.SendEnd();
    call_.Finish<std::monostate>();
  }

 private:
  void Send() {
    call_.SendBytes(pending_);
    pending_.Truncate(0);
  }

  EngineCall call_;
  Buffer pending_;
};

// COPY table TO becomes a SELECT, so that the executor checks privileges and applies row security.
RawStmt* QueryOf(const CopyStmt* statement) {
  if (statement->query != nullptr) {
    RawStmt* query = Pg([] { return makeNode(RawStmt); });
    query->stmt = static_cast<Node*>(Pg(copyObjectImpl, statement->query));
    return query;
  }
  const OpenRelation table(Pg([&] { return RangeVarGetRelid(statement->relation, AccessShareLock, false); }), NoLock);
  std::vector<std::string> columns = NamesOf(TargetsOf(table.get(), statement->attlist));
  for (std::string& column : columns) column = SqlIdentifier(column);
  const char* only = table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ";
  return ParseSql(std::format("SELECT {} FROM {}{}", Join(columns, ", "), only, QualifiedName(table.get())));
}

// `start` gets the result's columns, and returns the function that takes its rows.
uint64_t RunQuery(RawStmt* raw, ParseState* parser, const auto& start) {
  List* queries =
      Pg([&] { return pg_analyze_and_rewrite_fixedparams(raw, parser->p_sourcetext, nullptr, 0, parser->p_queryEnv); });
  auto* query = list_length(queries) == 1 ? static_cast<Query*>(linitial(queries)) : nullptr;
  if (query == nullptr || query->utilityStmt != nullptr ||
      (query->commandType != CMD_SELECT && query->returningList == NIL)) {
    throw Error(sqlstate::kFeatureNotSupported, "the query of COPY must be one statement that returns rows");
  }
  std::function<void(TupleTableSlot*)> take;
  uint64_t count = 0;
  const OwnedContext scratch;
  RowReceiver receiver([&](TupleTableSlot* slot) {
    MemoryContextReset(scratch.get());
    const InContext scope(scratch.get());
    take(slot);
    ++count;
  });
  QueryDesc* execution = Pg([&] {
    PlannedStmt* plan = pg_plan_query(query, parser->p_sourcetext, CURSOR_OPT_PARALLEL_OK, nullptr);
    PushCopiedSnapshot(GetActiveSnapshot());
    UpdateActiveSnapshotCommandId();
    QueryDesc* started = CreateQueryDesc(plan, parser->p_sourcetext, GetActiveSnapshot(), InvalidSnapshot,
                                         receiver.destination(), nullptr, parser->p_queryEnv, 0);
    ExecutorStart(started, 0);
    return started;
  });
  take = start(execution->tupDesc);
  Pg([&] {
    ExecutorRun(execution, ForwardScanDirection, 0);
    ExecutorFinish(execution);
    ExecutorEnd(execution);
    FreeQueryDesc(execution);
    PopActiveSnapshot();
  });
  return count;
}

// The file belongs to no Iceberg table, so it gets no field ids.
void ForgetIds(iceberg::Schema& fields) {
  for (iceberg::Field& field : fields) {
    field.id = -1;
    ForgetIds(field.type.fields);
  }
}

void DescribeColumns(TupleDesc columns, TableLayout& layout) {
  std::set<std::string> names;
  for (int i = 0; i < columns->natts; ++i) {
    const FormData_pg_attribute& column = *TupleDescAttr(columns, i);
    if (!names.insert(NameOf(column)).second) {
      throw Error(sqlstate::kDuplicateColumn, "column " + Quoted(NameOf(column)) + " is given more than once", {},
                  "Name the columns with AS.");
    }
    Codec& codec = layout.codecs.emplace_back(Codec::For(column.atttypid, column.atttypmod, layout.memory.get()));
    codec.number = static_cast<AttrNumber>(i + 1);
    layout.definition.schema.push_back({.name = NameOf(column), .type = codec.type});
  }
  if (names.empty()) throw Error(sqlstate::kFeatureNotSupported, "a Parquet file needs at least one column");
  ForgetIds(layout.definition.schema);
}

uint64_t WriteParquet(protocol::ExportRequest request, RawStmt* query, ParseState* parser) {
  TableLayout layout{.name = request.path};
  std::optional<WriteStream> stream;
  const uint64_t count = RunQuery(query, parser, [&](TupleDesc columns) {
    DescribeColumns(columns, layout);
    request.parquet_schema = layout.schema();
    stream.emplace(request);
    return [&](TupleTableSlot* slot) {
      try {
        AppendRow(layout, slot, std::nullopt, stream->batch());
      } catch (UnstorableRow& error) {
        error.hint = "Round the value in the query, or cast it to text.";
        throw;
      }
      stream->SendIfFull();
    };
  });
  stream->Finish<std::monostate>();
  return count;
}

uint64_t WriteJson(const protocol::ExportRequest& request, RawStmt* query, ParseState* parser) {
  std::optional<ByteExport> out;
  const uint64_t count = RunQuery(query, parser, [&](TupleDesc columns) {
    out.emplace(request);
    return [&, row_type = Pg(BlessTupleDesc, Pg(CreateTupleDescCopy, columns))](TupleTableSlot* slot) {
      std::string line = TextOf(Pg([&] {
        slot_getallattrs(slot);
        return DirectFunctionCall1(row_to_json,
                                   HeapTupleGetDatum(heap_form_tuple(row_type, slot->tts_values, slot->tts_isnull)));
      }));
      // A value of type json keeps the line breaks between its tokens, but a record must be one line.
      std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
      out->Write(line + "\n");
    };
  });
  out->Finish();
  return count;
}

uint64_t WriteCopyFormat(const protocol::ExportRequest& request, RawStmt* query, ParseState* parser, List* options,
                         bool is_binary) {
  std::optional<ByteExport> out;
  const uint64_t count = CopyRowsOut(
      parser, query, options, [&] { out.emplace(request); },
      [&](std::string_view row) {
        out->Write(row);
        if (!is_binary && !row.ends_with('\n')) out->Write("\n");
      });
  out->Finish();
  return count;
}

// PostgreSQL's options as they were given, with CSV and its header by default.
List* CopyOptions(const CopyStmt* statement, const FileOptions& options, const std::string& path) {
  List* kept = NIL;
  std::set<std::string> given;
  for (DefElem* option : Each<DefElem>(statement->options)) {
    given.insert(option->defname);
    if (std::strcmp(option->defname, "compression") != 0) kept = Pg(lappend, kept, option);
  }
  OptionList defaults;
  if (!options.format) defaults.Set("format", "csv");
  if (!options.format && !options.header) defaults.Set("header", "true");
  if (!options.format && !options.delimiter && AsciiLower(path).find(".tsv") != std::string::npos)
    defaults.Set("delimiter", "\t");
  if (!given.contains("encoding") && options.format != FileFormat::kCopyBinary) defaults.Set("encoding", "UTF8");
  return Pg(list_concat, kept, defaults.ToDefinitions());
}

}  // namespace

uint64_t CopyToFile(const CopyStmt* statement, ParseState* parser) {
  const std::string path = ToUtf8(statement->filename);
  CheckMayWrite(path);
  OptionList given;
  for (DefElem* option : Each<DefElem>(statement->options)) {
    if (FileOptions::Has(option->defname)) given.Set(option);
  }
  const int format_options = (given.Find("format") != nullptr ? 1 : 0) + (given.Find("compression") != nullptr ? 1 : 0);
  const FileOptions options = FileOptions::Take(given);
  const auto format = options.format ? options.format : FormatByName(path);
  if (!format || format == FileFormat::kIceberg || path.find('*') != std::string::npos) {
    throw Error(sqlstate::kInvalidParameterValue, "cannot tell what to write to " + Quoted(path), {},
                "Name one file that ends in .parquet, .csv or .jsonl, or give the option format.");
  }
  const bool is_parquet = format == FileFormat::kParquet;
  const std::string compression =
      options.compression.value_or(is_parquet ? "zstd" : CompressionByName(path).value_or(""));
  const bool is_for_text_only = compression == "bzip2" || compression == "lz4";
  if ((is_parquet && is_for_text_only) || (!is_parquet && compression == "snappy")) {
    throw InvalidOptionValue("compression", compression,
                             is_parquet ? "zstd, snappy, gzip or none" : "gzip, zstd, bzip2, lz4 or none");
  }
  const protocol::ExportRequest request{path, compression};
  if (!is_parquet && format != FileFormat::kJson) {
    return WriteCopyFormat(request, QueryOf(statement), parser, CopyOptions(statement, options, path),
                           format == FileFormat::kCopyBinary);
  }
  if (list_length(statement->options) > format_options) {
    throw Error(sqlstate::kSyntaxError, "COPY TO Parquet or JSON takes only the options format and compression");
  }
  return is_parquet ? WriteParquet(request, QueryOf(statement), parser)
                    : WriteJson(request, QueryOf(statement), parser);
}

}  // namespace firn
