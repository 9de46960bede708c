#include "engine/duck/backend_wait.h"

#include <duckdb/main/client_context.hpp>
#include <duckdb/parallel/task_scheduler.hpp>
#include <thread>

namespace firn::engine {
namespace {

constexpr auto kWaitStep = std::chrono::milliseconds(10);

// It ends after its current task, which may be another query's and take long, so nobody waits for that.
class StandIn {
 public:
  explicit StandIn(duckdb::TaskScheduler& scheduler) {
    std::thread([&scheduler, is_needed = is_needed_] {
      while (*is_needed) {
        if (scheduler.ExecuteTasks(is_needed.get(), 1) == 0) std::this_thread::sleep_for(kWaitStep);
      }
    }).detach();
  }
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  ~StandIn() { *is_needed_ = false; }

 private:
  const std::shared_ptr<std::atomic<bool>> is_needed_ = std::make_shared<std::atomic<bool>>(true);
};

}  // namespace

void WaitForBackend(duckdb::ClientContext& context, const std::function<bool(std::chrono::milliseconds)>& wait_for) {
  if (wait_for(kWaitStep)) return;
  const StandIn stand_in(duckdb::TaskScheduler::GetScheduler(context));
  do {
    context.InterruptCheck();
  } while (!wait_for(kWaitStep));
}

}  // namespace firn::engine
