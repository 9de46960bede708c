#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace firn::engine {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  std::string form;  // Makes it a POST.
};

struct HttpResponse {
  long status = 0;
  std::string body;
};

// For requests that are safe to repeat: passing faults are retried with back-off. Throws Error if no answer comes.
// Redirects are not followed, since the headers hold secrets.
HttpResponse SendHttp(const HttpRequest& request);

std::string PercentEncoded(std::string_view text);

}  // namespace firn::engine
