#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "common/descriptor.h"
#include "engine/job.h"

namespace firn::engine {

// Cancels a job when its backend closes the connection, which is how a backend cancels. Lives as long as the process.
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
  uint64_t last_id_ = 0;  // Sockets' numbers are reused, so a late event could hit the wrong job.
  std::unordered_map<uint64_t, Job*> jobs_;
};

}  // namespace firn::engine
