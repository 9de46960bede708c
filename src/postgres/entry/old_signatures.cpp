#include "postgres/entry/old_signatures.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "postgres/pg/support.h"

namespace firn {
namespace {

// Of firn.add_archive_policy in 0.1 and 0.2.
constexpr std::array<Oid, 6> kOldArguments = {REGCLASSOID, INTERVALOID, INTERVALOID, REGCLASSOID, BOOLOID, INTERVALOID};

bool IsOldSignature(const ObjectWithArgs* function) {
  const auto type_of = [](const TypeName* name) {
    return Pg(LookupTypeNameOid, static_cast<ParseState*>(nullptr), name, /*missing_ok=*/true);
  };
  return list_length(function->objname) == 2 &&
         std::strcmp(Pg(NameListToString, function->objname), "firn.add_archive_policy") == 0 &&
         std::ranges::equal(Each<TypeName>(function->objargs), kOldArguments, {}, type_of);
}

List* GrantedFunctions(const Node* statement) {
  const auto* grant = FIRN_AS(GrantStmt, statement);
  if (grant == nullptr || grant->targtype != ACL_TARGET_OBJECT) return NIL;
  return grant->objtype == OBJECT_FUNCTION || grant->objtype == OBJECT_ROUTINE ? grant->objects : NIL;
}

}  // namespace

bool NamesOldSignature(const Node* statement) {
  return std::ranges::any_of(Each<ObjectWithArgs>(GrantedFunctions(statement)), IsOldSignature);
}

// With no arguments, the name finds the function whether or not the extension has been updated.
void RewriteForNewSignature(Node* statement) {
  for (ObjectWithArgs* function : Each<ObjectWithArgs>(GrantedFunctions(statement))) {
    if (!IsOldSignature(function)) continue;
    function->objargs = function->objfuncargs = NIL;
    function->args_unspecified = true;
  }
}

}  // namespace firn
