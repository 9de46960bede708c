#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "common/descriptor.h"
#include "engine/job.h"

namespace firn::engine {

// A backend cancels a request by closing its connection, but the thread that runs the request is not reading the socket
// and would not notice. One thread therefore watches the sockets of all running jobs, and cancels a job when its socket
// is closed. Lives as long as the process.
class HangUpWatcher {
 public:
  HangUpWatcher();

  // Watches `socket` for as long as it lives.
  class Watch {
   public:
    Watch(HangUpWatcher& watcher, int socket, Job& job);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    HangUpWatcher& watcher_;
    int socket_;
    uint64_t id_;
  };

 private:
  [[noreturn]] void Run();

  Descriptor epoll_;
  std::mutex mutex_;
  // Events carry an id instead of the descriptor. Descriptors are reused, so a late event could cancel the wrong job.
  uint64_t last_id_ = 0;
  std::unordered_map<uint64_t, Job*> jobs_;
};

}  // namespace firn::engine
