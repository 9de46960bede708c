// firn-engine: runs in a cluster's data directory, started by pg_firn's background worker.

#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "engine/engine.h"
#include "engine/functions/time_functions.h"
#include "engine/server/memory_guard.h"
#include "engine/server/server.h"
#include "protocol/frame.h"
#include "storage/cloud_stores.h"

namespace {

// Every connection, and every file being read or written, takes a descriptor.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Removes what an earlier engine left, such as its socket and its spill files, but not its disk cache. A standby's goes
// too: it never hears of firn.purge, so a restart is how erased rows leave its disk.
void ResetEngineFolder() {
  namespace fs = std::filesystem;
  fs::create_directory(firn::protocol::kEngineFolder);
  const fs::path standby_mark = fs::path(firn::protocol::kEngineFolder) / "standby";
  const bool is_standby = fs::exists("standby.signal") || fs::exists("recovery.signal");
  const bool keeps_cache = !is_standby && !fs::exists(standby_mark);
  for (const fs::path& left : fs::directory_iterator(firn::protocol::kEngineFolder)) {
    if (left != standby_mark && (!keeps_cache || left != firn::protocol::kDiskCacheFolder)) fs::remove_all(left);
  }
  fs::remove(standby_mark);
  if (is_standby) fs::create_directory(standby_mark);  // For the first start after its promotion.
  fs::permissions(firn::protocol::kEngineFolder, fs::perms::owner_all);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("firn-engine is started by the pg_firn extension, not by hand\n", stderr);
    return 2;
  }
  try {
    std::signal(SIGPIPE, SIG_IGN);
    RaiseDescriptorLimit();
    firn::engine::UseOneAllocator();
    ResetEngineFolder();
    const firn::Descriptor listener = firn::engine::Listen();
    firn::storage::SetStallTimeout(std::stoi(argv[3]));
    firn::engine::SetHasInfiniteIntervals(std::stoi(argv[4]) != 0);
    firn::engine::Engine engine(/*memory_limit=*/std::stoll(argv[1]), /*disk_cache_bytes=*/std::stoll(argv[2]));
    firn::engine::StartMemoryGuard(engine);
    firn::engine::Serve(engine, listener);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "firn-engine: %s\n", error.what());
  }
  std::_Exit(1);
}
