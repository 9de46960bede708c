#include "postgres/pg/sql.h"

#include "common/text.h"

namespace firn {

uint64_t ExecuteSql(const std::string& sql, DestReceiver* destination) {
  const char* text = ToServerText(sql);
  return Pg([&] {
    SPI_connect();
    const SPIExecuteOptions options{.dest = destination};
    if (SPI_execute_extended(text, &options) < 0) elog(ERROR, "pg_firn could not run one of its statements");
    const uint64_t rows = SPI_processed;
    SPI_finish();
    return rows;
  });
}

std::vector<std::vector<std::string>> QueryRows(const std::string& sql) {
  const char* text = ToServerText(sql);
  Pg(SPI_connect);
  if (Pg(SPI_execute, text, false, 0L) < 0) throw InternalError("pg_firn could not run one of its queries");
  const SPITupleTable* result = SPI_tuptable;
  std::vector<std::vector<std::string>> rows;
  for (HeapTuple tuple : std::span(result->vals, result->numvals)) {
    std::vector<std::string>& row = rows.emplace_back();
    for (int column = 1; column <= result->tupdesc->natts; ++column) {
      const char* value = Pg(SPI_getvalue, tuple, result->tupdesc, column);
      row.push_back(value != nullptr ? ToUtf8(value) : "");
    }
  }
  Pg(SPI_finish);
  return rows;
}

RawStmt* ParseSql(const std::string& sql) {
  return static_cast<RawStmt*>(linitial(Pg(raw_parser, ToServerText(sql), RAW_PARSE_DEFAULT)));
}

std::string SqlLiteral(const std::string& text) { return ToUtf8(Pg(quote_literal_cstr, ToServerText(text))); }

std::string QualifiedName(Relation relation) { return QualifiedName(RelationGetRelid(relation)); }

std::string QualifiedName(Oid relid) {
  return SqlIdentifier(ToUtf8(Pg(get_namespace_name, Pg(get_rel_namespace, relid)))) + "." +
         SqlIdentifier(NameOf(relid));
}

std::string QualifiedTypeName(Oid type, int32 typmod) {
  return ToUtf8(Pg(format_type_extended, type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

}  // namespace firn
