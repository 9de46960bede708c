#include "engine/store_probe.h"

#include <algorithm>

#include "common/text.h"
#include "engine/table_folder.h"
#include "storage/location.h"

namespace firn::engine {

protocol::ProbeStoreRequest::Reply ProbeStore(Job& job, const protocol::ProbeStoreRequest& request) {
  using enum protocol::ProbeStoreRequest::Step;
  protocol::ProbeStoreRequest::Reply reply;
  const std::string token = Hex(RandomBytes(10));
  std::string file;
  try {
    NewTableFolder({.prefix = request.location});  // Throws if CREATE TABLE would refuse the location.
    reply.url = storage::NormalizeLocation(request.location);
    file = reply.url + "/firn-check-" + token;

    reply.last_step = kWrite;
    job.engine.io.Write({{file, token}});

    reply.last_step = kRead;
    if (job.engine.io.Read(file) != token) throw DamagedFile(file, "it differs from what was just written");

    reply.last_step = kList;
    if (std::ranges::count(job.engine.store.List(reply.url, 0), file, &storage::ListedFile::url) != 1) {
      throw Error(sqlstate::kIoError, "the listing of " + Quoted(reply.url) + " lacks a file that was just written", {},
                  "Use a store whose listings are consistent.");
    }

    reply.last_step = kDelete;
    job.engine.store.Delete(file);
  } catch (const Error& error) {
    reply.failure = error;
    if (reply.last_step == kRead || reply.last_step == kList) DiscardFiles(job.engine, {file});
  }
  return reply;
}

}  // namespace firn::engine
