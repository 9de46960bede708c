#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace firn::engine {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  std::string form;  // A URL-encoded body. If there is one the request is a POST, and otherwise a GET.
};

struct HttpResponse {
  long status = 0;
  std::string body;
};

// The request must be safe to repeat: transient failures are retried with back-off. Throws Error if no answer comes.
// Redirects are not followed, since they could send the credentials in the headers to another host.
HttpResponse SendHttp(const HttpRequest& request);

}  // namespace firn::engine
