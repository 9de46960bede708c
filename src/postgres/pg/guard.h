#pragma once

// The border between PostgreSQL's errors, which are long jumps that skip destructors, and C++ exceptions.
// Every callback's body runs in Enter, and every call from there that can raise an error goes through Pg.

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "common/error.h"
#include "postgres/pg/server.h"

namespace firn {

// A PostgreSQL error on its way back to Enter. Never swallow one: only an abort repairs the backend.
struct PostgresError {
  ErrorData* data;
};

namespace detail {
void RunGuarded(void (*function)(void*), void* argument);
void StashCurrentException() noexcept;
[[noreturn]] void RaiseStashedException();
}  // namespace detail

// Calls `function(arguments...)`, and throws PostgresError if it raises an error.
// A lambda given here may throw, but holds nothing with a destructor while it calls PostgreSQL.
template <class Function, class... Arguments>
auto Pg(Function function, Arguments... arguments) {
  const auto run = [](auto&& call) {
    detail::RunGuarded([](void* pointer) { (*static_cast<decltype(&call)>(pointer))(); }, &call);
  };
  using Result = decltype(function(arguments...));
  if constexpr (std::is_void_v<Result>) {
    run([&] { function(arguments...); });
  } else {
    Result result{};
    run([&] { result = function(arguments...); });
    return result;
  }
}

// Runs `body`, and raises what it throws as a PostgreSQL error.
template <class Body>
auto Enter(const Body& body) {
  try {
    return body();
  } catch (...) {
    detail::StashCurrentException();
  }
  detail::RaiseStashedException();  // Outside the handler: jumping out of one would leak the exception.
}

void CheckForInterrupts();
void Notice(const std::string& message, const std::string& detail = {});
// One line in the server's log, for its operator.
void Log(const std::string& message);
// At a level below ERROR.
void Tell(int level, const Error& report);

// Destroys `object` when `owner` is reset or deleted, as it is when a query fails.
template <class T>
T* GiveTo(MemoryContext owner, std::unique_ptr<T> object) {
  auto* callback = static_cast<MemoryContextCallback*>(Pg(MemoryContextAlloc, owner, sizeof(MemoryContextCallback)));
  *callback = {[](void* pointer) { delete static_cast<T*>(pointer); }, object.get(), nullptr};
  MemoryContextRegisterResetCallback(owner, callback);
  return object.release();
}

// Calls a function when the scope ends.
template <class Function>
class AtExit {
 public:
  explicit AtExit(Function function) : function_(std::move(function)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { function_(); }

 private:
  Function function_;
};

}  // namespace firn
