#include "postgres/bridge/sql.h"

#include "common/text.h"

namespace firn {

void ExecuteSql(const std::string& sql, DestReceiver* destination) {
  const char* text = ToServerText(sql);
  Pg([&] {
    SPI_connect();
    const SPIExecuteOptions options{.dest = destination};
    if (SPI_execute_extended(text, &options) < 0) elog(ERROR, "pg_firn could not run one of its statements");
    SPI_finish();
  });
}

RawStmt* ParseSql(const std::string& sql) {
  return static_cast<RawStmt*>(linitial(Pg(raw_parser, ToServerText(sql), RAW_PARSE_DEFAULT)));
}

std::string SqlLiteral(const std::string& text) { return ToUtf8(Pg(quote_literal_cstr, ToServerText(text))); }

std::string QualifiedName(Relation relation) {
  return SqlIdentifier(ToUtf8(Pg(get_namespace_name, RelationGetNamespace(relation)))) + "." +
         SqlIdentifier(NameOf(relation));
}

std::string QualifiedTypeName(Oid type, int32 typmod) {
  return ToUtf8(Pg(format_type_extended, type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

}  // namespace firn
