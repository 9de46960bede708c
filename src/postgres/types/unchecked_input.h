#pragma once

// The input function of a range over a domain runs the domain's constraints. Reading a heap table runs none, and ours
// must not either: they are code that the domain's owner chose, and one added NOT VALID may fail on stored rows.

#include "postgres/pg/server.h"

namespace firn {

// Whether `type` is a domain, or an array, range or multirange with a domain at any depth. Call it through Pg.
bool HoldsDomain(Oid type);

// The value that the type's input function would give if its domains had no constraints. Call it through Pg.
Datum InputWithoutDomainChecks(Oid type, char* text);

}  // namespace firn
