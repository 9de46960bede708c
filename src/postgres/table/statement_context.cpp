#include "postgres/table/statement_context.h"

namespace firn {
namespace {

StatementContext* innermost = nullptr;

template <class Part>
Part* Innermost(std::optional<Part> StatementContext::* member) {
  StatementContext* statement = FindStatement(member);
  return statement != nullptr ? &*(statement->*member) : nullptr;
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): its members start empty, and allocate nothing.
StatementContext no_statement;  // It is the bottom of the stack.

}  // namespace

StatementContext::StatementContext() : outer(innermost) { innermost = this; }

StatementContext::~StatementContext() { innermost = outer; }

StatementContext& CurrentStatement() { return *innermost; }

TableCreation* CurrentCreation() { return Innermost(&StatementContext::creation); }

TableAlteration* CurrentAlteration() { return Innermost(&StatementContext::alteration); }

bool IsFollowingExternalSchema() { return FindStatement(&StatementContext::follows_external_schema) != nullptr; }

TableRewrite* FindRewrite(Oid relid) {
  StatementContext* statement = FindStatement([&](const auto& each) { return each.rewrites.contains(relid); });
  return statement != nullptr ? &statement->rewrites.at(relid) : nullptr;
}

}  // namespace firn
