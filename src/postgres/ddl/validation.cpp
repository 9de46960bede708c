#include "postgres/ddl/validation.h"

#include "common/text.h"
#include "postgres/pg/support.h"
#include "postgres/table/statement_context.h"

namespace firn {
namespace {

// CREATE counts because creating a partition makes PostgreSQL scan the default partition.
bool Validates(const Node* statement) {
  return IsA(statement, AlterTableStmt) || IsA(statement, AlterDomainStmt) || IsA(statement, CreateStmt) ||
         IsA(statement, CreateForeignTableStmt);
}

void NameBranch(ErrorData& error, const std::string& branch) {
  const InContext scope(error.assoc_context);
  error.message = Pg(pstrdup, std::format("{} on branch {}", error.message, Quoted(branch)).c_str());
  if (error.hint == nullptr && ERRCODE_TO_CATEGORY(error.sqlerrcode) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
    error.hint = Pg(pstrdup, "Constraints hold on every branch. Correct the rows there, or drop the branch.");
}

}  // namespace

void RunValidating(const Node* statement, const std::function<void()>& run) {
  StatementContext& context = CurrentStatement();
  context.validates = Validates(statement);
  const AtExit stop([&] { context.validates = false; });
  try {
    run();
  } catch (const PostgresError& error) {
    if (!context.validated_branch.empty()) NameBranch(*error.data, context.validated_branch);
    throw;
  }
}

void NoteValidatedBranch(const std::string& branch) { CurrentStatement().validated_branch = ToServerText(branch); }

}  // namespace firn
