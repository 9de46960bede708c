#include "engine/server/hang_up_watcher.h"

#include <sys/epoll.h>

#include <thread>

#include "protocol/frame.h"
#include "storage/local_store.h"

namespace firn::engine {

HangUpWatcher::HangUpWatcher() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw storage::FileError("watch", protocol::kEngineSocket);
  std::thread(&HangUpWatcher::Run, this).detach();
}

void HangUpWatcher::Run() {
  while (true) {
    epoll_event event{};
    if (epoll_wait(epoll_.get(), &event, 1, -1) != 1) continue;
    const uint64_t id = event.data.u64;
    const std::lock_guard lock(mutex_);
    if (const auto found = jobs_.find(id); found != jobs_.end()) found->second->Cancel();
  }
}

HangUpWatcher::Watch::Watch(HangUpWatcher& watcher, int socket, Job& job) : watcher_(watcher), socket_(socket) {
  const std::lock_guard lock(watcher_.mutex_);
  id_ = ++watcher_.last_id_;
  epoll_event event{EPOLLRDHUP | EPOLLONESHOT, {.u64 = id_}};
  if (epoll_ctl(watcher_.epoll_.get(), EPOLL_CTL_ADD, socket_, &event) != 0) {
    throw storage::FileError("watch", protocol::kEngineSocket);
  }
  watcher_.jobs_[id_] = &job;
}

HangUpWatcher::Watch::~Watch() {
  const std::lock_guard lock(watcher_.mutex_);
  epoll_ctl(watcher_.epoll_.get(), EPOLL_CTL_DEL, socket_, nullptr);
  watcher_.jobs_.erase(id_);
}

}  // namespace firn::engine
