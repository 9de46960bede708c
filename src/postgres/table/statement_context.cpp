#include "postgres/table/statement_context.h"

namespace firn {
namespace {

StatementContext* innermost = nullptr;

template <class Part>
Part* Innermost(std::optional<Part> StatementContext::* member) {
  for (StatementContext* statement = innermost; statement != nullptr; statement = statement->outer) {
    if (std::optional<Part>& part = statement->*member) return &*part;
  }
  return nullptr;
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): its members start empty, and allocate nothing.
StatementContext no_statement;  // It is the bottom of the stack.

}  // namespace

StatementContext::StatementContext() : outer(innermost) { innermost = this; }

StatementContext::~StatementContext() { innermost = outer; }

StatementContext& CurrentStatement() { return *innermost; }

TableCreation* CurrentCreation() { return Innermost(&StatementContext::creation); }

TableAlteration* CurrentAlteration() { return Innermost(&StatementContext::alteration); }

bool IsFollowingExternalSchema() {
  for (const StatementContext* statement = innermost; statement != nullptr; statement = statement->outer) {
    if (statement->follows_external_schema) return true;
  }
  return false;
}

TableRewrite* FindRewrite(Oid relid) {
  for (StatementContext* statement = innermost; statement != nullptr; statement = statement->outer) {
    if (const auto found = statement->rewrites.find(relid); found != statement->rewrites.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace firn
