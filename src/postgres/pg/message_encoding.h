#pragma once

// Our text is UTF-8, and PostgreSQL's messages are in the database's encoding. PostgreSQL's own conversion needs an
// open transaction, and fails for a character that the other encoding lacks. A message must survive both, since it is
// often about a transaction that has just ended. So these never fail: what they cannot convert becomes "?".

#include <string>
#include <string_view>

namespace firn {

std::string MessageToUtf8(std::string_view server_text);
std::string MessageToServer(std::string_view utf8);
// The message, still in UTF-8, without what the database's encoding cannot hold.
inline std::string Storable(std::string_view utf8) { return MessageToUtf8(MessageToServer(utf8)); }

// Looks up the conversions, so that they work later outside a transaction. It may raise a PostgreSQL error.
void PrepareMessageEncoding();

}  // namespace firn
