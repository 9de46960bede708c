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

// Removes what an earlier engine left: its socket, its disk cache, whose index was in memory, and its spill files.
void ResetEngineFolder() {
  namespace fs = std::filesystem;
  fs::remove_all(firn::protocol::kEngineFolder);
  fs::create_directory(firn::protocol::kEngineFolder);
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
