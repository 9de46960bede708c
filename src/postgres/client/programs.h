#pragma once

// The programs that are installed beside this library, and that the supervisor runs. These functions jump on an error.

#include <sys/types.h>

#include <initializer_list>

namespace firn {

inline constexpr char kEngineProgram[] = "firn-engine";
inline constexpr char kRestProgram[] = "firn-rest";

char* ProgramPath(const char* name);

// Neither keeps anything that a commit needs, so each is killed when the caller ends. `input` becomes its standard
// input, unless it is negative.
pid_t StartProgram(const char* name, std::initializer_list<const char*> arguments, int input = -1);

}  // namespace firn
