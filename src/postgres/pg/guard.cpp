#include "postgres/pg/guard.h"

#include "postgres/pg/message_encoding.h"

namespace firn {
namespace {

ErrorData* stashed_postgres_error = nullptr;
Error stashed_error;

// The context that was current may be gone by now: procedures and VACUUM end transactions.
// The error may still point into its previous copy, so that one is freed last.
ErrorData* TakeError() {
  static MemoryContext previous = nullptr;
  MemoryContext context = AllocSetContextCreate(TopMemoryContext, "pg_firn error", ALLOCSET_SMALL_SIZES);
  MemoryContextSwitchTo(context);
  ErrorData* error = CopyErrorData();
  FlushErrorState();
  MemoryContextSwitchTo(ErrorContext);  // Where PostgreSQL leaves it after an error.
  if (previous != nullptr) MemoryContextDelete(previous);
  previous = context;
  return error;
}

const char* ForReport(const std::string& text) {
  char* copy = static_cast<char*>(palloc0(text.size() * MAX_CONVERSION_GROWTH + 1));
  MessageToServer(text).copy(copy, text.size() * MAX_CONVERSION_GROWTH);
  return copy;
}

void Report(int level, const Error& report) {
  PrepareMessageEncoding();
  const char* code = report.code.c_str();
  const char* message = ForReport(report.message);
  const char* detail = ForReport(report.detail);
  const char* hint = ForReport(report.hint);
  ereport(level, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])), errmsg_internal("%s", message),
          *detail != 0 ? errdetail_internal("%s", detail) : 0, *hint != 0 ? errhint("%s", hint) : 0,
          errhidestmt(level == LOG_SERVER_ONLY), errhidecontext(level == LOG_SERVER_ONLY));
}

}  // namespace

void detail::RunGuarded(void (*function)(void*), void* argument) {
  sigjmp_buf* const outer_handler = PG_exception_stack;
  ErrorContextCallback* const outer_context = error_context_stack;
  const AtExit restore([=] {
    PG_exception_stack = outer_handler;
    error_context_stack = outer_context;
  });
  sigjmp_buf handler;
  if (sigsetjmp(handler, 0) == 0) {
    PG_exception_stack = &handler;
    return function(argument);
  }
  PG_exception_stack = outer_handler;
  error_context_stack = outer_context;
  throw PostgresError{TakeError()};
}

void detail::StashCurrentException() noexcept {
  stashed_postgres_error = nullptr;
  try {
    try {
      throw;
    } catch (const PostgresError& error) {
      stashed_postgres_error = error.data;
    } catch (...) {
      stashed_error = CurrentError();
    }
  } catch (const std::bad_alloc&) {
    stashed_error = {sqlstate::kOutOfMemory, "out of memory"};  // Short enough to need no allocation.
  }
}

void detail::RaiseStashedException() {
  if (stashed_postgres_error != nullptr) ReThrowError(stashed_postgres_error);
  Report(ERROR, stashed_error);
  pg_unreachable();
}

void CheckForInterrupts() {
  if (INTERRUPTS_PENDING_CONDITION()) Pg(ProcessInterrupts);
}

void Notice(const std::string& message, const std::string& detail) {
  Tell(NOTICE, {sqlstate::kSuccessfulCompletion, message, detail});
}

void Log(const std::string& message) { Tell(LOG_SERVER_ONLY, {sqlstate::kSuccessfulCompletion, message}); }

void Tell(int level, const Error& report) {
  Pg([&] { Report(level, report); });
}

}  // namespace firn
