#pragma once

#include <initializer_list>

#include "postgres/pg/server.h"

namespace firn {

// Whether it is the function of that name in the schema firn.
bool IsFirnFunction(Oid function, const char* name);

// The function in the schema firn, or InvalidOid if there is none. It needs no privilege on the schema.
Oid FindFirnFunction(const char* name, std::initializer_list<Oid> types);

}  // namespace firn
