// Preloaded into a test's cluster. It records system calls on the cluster's files, and fails or holds the one that a
// rule names. tests/sql/safety/interposer.py is the other side.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

using Text = std::array<char, 1024>;

Text control{};
std::atomic<int> matches = 0;

[[gnu::constructor]] void FindControlFolder() {
  if (const char* folder = std::getenv("FIRN_INTERPOSER")) std::snprintf(control.data(), control.size(), "%s", folder);
}

Text InControl(const char* name) {
  Text path{};
  std::snprintf(path.data(), path.size(), "%.900s/%s", control.data(), name);
  return path;
}

Text PathOf(int descriptor) {
  Text link{};
  Text path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  if (readlink(link.data(), path.data(), path.size() - 1) < 0) path[0] = 0;
  return path;
}

void Append(const char* name, const char* call, const char* path) {
  std::array<char, 1100> line{};
  const int length = std::snprintf(line.data(), line.size(), "%d %s %.1000s\n", getpid(), call, path);
  const int file = open(InControl(name).data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  syscall(SYS_write, file, line.data(), length);
  close(file);
}

// Returns the errno to fail with, or 0. A rule is "MOMENT CALL PATH PROCESS SKIP ERRNO", and holds if ERRNO is 0.
int Obey(std::string_view moment, std::string_view call, const char* path) {
  Text rule{};
  const int file = open(InControl("rule").data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const bool is_read = read(file, rule.data(), rule.size() - 1) > 0;
  close(file);
  std::array<std::array<char, 64>, 4> words{};
  int skip = 0;
  int error = 0;
  if (!is_read || std::sscanf(rule.data(), "%63s %63s %63s %63s %d %d", words[0].data(), words[1].data(),
                              words[2].data(), words[3].data(), &skip, &error) != 6)
    return 0;
  // PostgreSQL writes a process's title over its name.
  if (moment != words[0].data() || call != words[1].data() || std::strstr(path, words[2].data()) == nullptr ||
      std::strstr(program_invocation_name, words[3].data()) == nullptr || matches++ < skip)
    return 0;
  if (error != 0 || rename(InControl("rule").data(), InControl("hold").data()) != 0) return error;
  Append("held", words[1].data(), path);
  while (access(InControl("hold").data(), F_OK) == 0) usleep(1000);
  return 0;
}

bool IsWatched(std::string_view path) {
  return control[0] != 0 && (path.find("/warehouse") != path.npos || path.find("/pg_wal/") != path.npos ||
                             path.find("/pgsql_tmp_firn/") != path.npos || path == "socket");
}

long Watch(const char* call, const char* path, const auto& run) {
  if (!IsWatched(path)) return run();
  if (const int error = Obey("before", call, path)) {
    errno = error;
    return -1;
  }
  const long result = run();
  const int error = errno;
  if (result >= 0) {
    if (std::strcmp(call, "send") != 0) Append("trace", call, path);
    Obey("after", call, path);
  }
  errno = error;
  return result;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t count) {
  return Watch("write", PathOf(descriptor).data(), [&] { return syscall(SYS_write, descriptor, bytes, count); });
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  return Watch("write", PathOf(descriptor).data(),
               [&] { return syscall(SYS_pwrite64, descriptor, bytes, count, offset); });
}

int fsync(int descriptor) {
  return static_cast<int>(Watch("sync", PathOf(descriptor).data(), [&] { return syscall(SYS_fsync, descriptor); }));
}

int fdatasync(int descriptor) { return fsync(descriptor); }

int mkdir(const char* path, mode_t mode) noexcept {
  return static_cast<int>(Watch("mkdir", path, [&] { return syscall(SYS_mkdirat, AT_FDCWD, path, mode); }));
}

int unlink(const char* path) noexcept {
  return static_cast<int>(Watch("unlink", path, [&] { return syscall(SYS_unlinkat, AT_FDCWD, path, 0); }));
}

ssize_t send(int socket, const void* bytes, size_t count, int flags) {
  return Watch("send", "socket", [&] { return syscall(SYS_sendto, socket, bytes, count, flags, nullptr, 0); });
}
}
#pragma GCC visibility pop
