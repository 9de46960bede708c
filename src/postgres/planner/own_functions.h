#pragma once

#include <initializer_list>

#include "postgres/pg/server.h"

namespace firn {

// Whether it is the function of that name in the schema firn.
bool IsOurs(Oid function, const char* name);

// None if the extension is not there. It needs no privilege on the schema.
Oid OurFunction(const char* name, std::initializer_list<Oid> types);

}  // namespace firn
