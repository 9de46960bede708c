#pragma once

#include "postgres/pg/server.h"

namespace firn {

// Adds `kind "name"` to the context of the errors that PostgreSQL raises within a scope.
class ErrorPlace {
 public:
  ErrorPlace(const char* kind, const char* name) : kind_(kind), name_(name) { error_context_stack = &callback_; }
  ErrorPlace(const ErrorPlace&) = delete;
  ErrorPlace& operator=(const ErrorPlace&) = delete;
  ~ErrorPlace() { error_context_stack = callback_.previous; }

 private:
  static void Describe(void* argument) {
    const auto& place = *static_cast<ErrorPlace*>(argument);
    errcontext("%s \"%s\"", place.kind_, place.name_);
  }

  const char* kind_;
  const char* name_;
  ErrorContextCallback callback_{error_context_stack, Describe, this};
};

}  // namespace firn
