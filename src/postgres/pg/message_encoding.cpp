#include "postgres/pg/message_encoding.h"

#include <algorithm>

#include "postgres/pg/server.h"

namespace firn {
namespace {

FmgrInfo conversion_to_utf8;
FmgrInfo conversion_to_server;

bool NeedsConversion() { return GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII; }

// Appends as much of `text` as can be converted, and returns the number of bytes that it has taken.
size_t ConvertPrefix(std::string_view text, int from, int to, FmgrInfo& conversion, std::string& out) {
  const char* const start = text.data();
  const int length = static_cast<int>(text.size());
  if (!OidIsValid(conversion.fn_oid)) {
    const size_t kept = NeedsConversion()
                            ? std::ranges::find_if(text, [](char c) { return IS_HIGHBIT_SET(c); }) - text.begin()
                            : pg_encoding_verifymbstr(PG_UTF8, start, length);
    out += text.substr(0, kept);
    return kept;
  }
  std::string converted(text.size() * MAX_CONVERSION_GROWTH + 1, 0);
  const Datum taken =
      FunctionCall6(&conversion, Int32GetDatum(from), Int32GetDatum(to), CStringGetDatum(start),
                    CStringGetDatum(converted.data()), Int32GetDatum(length), BoolGetDatum(/*noError=*/true));
  out += converted.c_str();
  return DatumGetInt32(taken);
}

std::string ConvertMessage(std::string_view text, int from, int to, FmgrInfo& conversion) {
  std::string out;
  while (true) {
    text.remove_prefix(ConvertPrefix(text, from, to, conversion, out));
    if (text.empty()) return out;
    out += '?';
    text.remove_prefix(std::max(pg_encoding_verifymbchar(from, text.data(), static_cast<int>(text.size())), 1));
  }
}

}  // namespace

std::string MessageToUtf8(std::string_view server_text) {
  return ConvertMessage(server_text, GetDatabaseEncoding(), PG_UTF8, conversion_to_utf8);
}

std::string MessageToServer(std::string_view utf8) {
  return ConvertMessage(utf8, PG_UTF8, GetDatabaseEncoding(), conversion_to_server);
}

void PrepareMessageEncoding() {
  if (!NeedsConversion() || OidIsValid(conversion_to_server.fn_oid) || !IsTransactionState()) return;
  const Oid to_utf8 = FindDefaultConversionProc(GetDatabaseEncoding(), PG_UTF8);
  const Oid to_server = FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding());
  if (!OidIsValid(to_utf8) || !OidIsValid(to_server)) return;
  fmgr_info_cxt(to_utf8, &conversion_to_utf8, TopMemoryContext);
  fmgr_info_cxt(to_server, &conversion_to_server, TopMemoryContext);
}

}  // namespace firn
