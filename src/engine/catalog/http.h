#pragma once

#include <string>
#include <vector>

#include "protocol/external_source.h"

namespace firn::engine {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  std::string body;  // If there is one the request is a POST, and otherwise a GET.
  // Credentials go to the host of `url` alone, wherever that redirects to.
  std::string bearer_token;
  protocol::RequestSigning signing;
  bool body_is_secret = false;
};

struct HttpResponse {
  bool IsTransient() const;

  long status = 0;  // 0 if no answer came.
  std::string body;
  std::string etag;
  std::string failure;  // Why none came.
  bool was_sent = true;
  int64_t retry_after_seconds = 0;
};

// Sends the request once, and follows redirects.
HttpResponse SendHttpOnce(HttpRequest request);

// For a request that is safe to repeat: transient failures are retried with back-off.
HttpResponse SendHttp(const HttpRequest& request);

}  // namespace firn::engine
