#include "postgres/ddl/validation.h"

#include "common/text.h"
#include "postgres/bridge/support.h"

namespace firn {
namespace {

struct Validation {
  bool is_on = false;
  std::string branch;  // In the server's encoding, since nothing can be converted after an error.
};

Validation current;

// A new partition makes PostgreSQL check the default one.
bool Validates(const Node* statement) {
  return IsA(statement, AlterTableStmt) || IsA(statement, AlterDomainStmt) || IsA(statement, CreateStmt) ||
         IsA(statement, CreateForeignTableStmt);
}

void NameBranch(ErrorData& error) {
  const InContext scope(error.assoc_context);
  error.message = Pg(pstrdup, std::format("{} on branch {}", error.message, Quoted(current.branch)).c_str());
  if (error.hint == nullptr && ERRCODE_TO_CATEGORY(error.sqlerrcode) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
    error.hint = Pg(pstrdup, "Constraints hold on every branch. Correct the rows there, or drop the branch.");
}

}  // namespace

void RunValidating(const Node* statement, const std::function<void()>& run) {
  Validation outer = std::exchange(current, {.is_on = Validates(statement)});
  const AtExit restore([&] { current = std::move(outer); });
  try {
    run();
  } catch (const PostgresError& error) {
    if (!current.branch.empty()) NameBranch(*error.data);
    throw;
  }
}

bool IsValidating() { return current.is_on; }

void NoteValidatedBranch(const std::string& branch) { current.branch = ToServerText(branch); }

}  // namespace firn
