#pragma once

#include <string_view>

#include "postgres/pg/guard.h"

extern "C" {
#include "common/jsonapi.h"
}

namespace firn {

// A context for json_lex, which must not outlive `utf8`. It leaves the escapes in strings as they are, so json_lex
// allocates nothing and raises no error, and the context needs no freeing.
inline JsonLexContext MakeJsonLexer(std::string_view utf8) {
  JsonLexContext lexer{};
#if PG_VERSION_NUM >= 170000
  makeJsonLexContextCstringLen(&lexer, utf8.data(), utf8.size(), PG_UTF8, /*need_escapes=*/false);
#else
  JsonLexContext* allocated = Pg(makeJsonLexContextCstringLen, const_cast<char*>(utf8.data()),
                                 static_cast<int>(utf8.size()), int{PG_UTF8}, /*need_escapes=*/false);
  lexer = *allocated;
  pfree(allocated);
#endif
  return lexer;
}

}  // namespace firn
