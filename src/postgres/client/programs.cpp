#include "postgres/client/programs.h"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "postgres/pg/server.h"

namespace firn {

char* ProgramPath(const char* name) {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&ProgramPath), &library) == 0) {
    elog(ERROR, "could not find the file of pg_firn's library");
  }
  char folder[MAXPGPATH];
  strlcpy(folder, library.dli_fname, sizeof folder);
  get_parent_directory(folder);
  return psprintf("%s/%s", folder, name);
}

pid_t StartProgram(const char* name, std::initializer_list<const char*> arguments, int input) {
  const pid_t parent = getpid();
  fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("could not start %s: %m", name));
  if (child > 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent || (input >= 0 && dup2(input, STDIN_FILENO) < 0)) _exit(1);
  const auto** words = static_cast<const char**>(palloc0((arguments.size() + 2) * sizeof(char*)));
  words[0] = ProgramPath(name);
  std::ranges::copy(arguments, words + 1);
  execv(words[0], const_cast<char* const*>(words));
  write_stderr("pg_firn: could not run \"%s\": %m\n", words[0]);
  _exit(1);
}

}  // namespace firn
