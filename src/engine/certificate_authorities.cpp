// The clients of S3, Azure, GCS and REST catalogs all use libcurl, which has one path for the trusted authorities built
// in. Distributions differ in it, and not every client lets us set another. So the engine has its own versions of the
// two functions that give a handle its defaults, which the dynamic linker prefers to libcurl's.

#include <curl/curl.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>

namespace {

const char* FindAuthorities() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE"); chosen != nullptr && *chosen != 0) return chosen;
  // Debian and Arch, Red Hat, SUSE, Alpine.
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

CURL* WithAuthorities(CURL* handle) {
  static const char* const path = FindAuthorities();
  if (handle != nullptr && path != nullptr) curl_easy_setopt(handle, CURLOPT_CAINFO, path);
  return handle;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] CURL* curl_easy_init() {
  static const auto original = reinterpret_cast<CURL* (*)()>(dlsym(RTLD_NEXT, "curl_easy_init"));
  return WithAuthorities(original());
}

extern "C" [[gnu::visibility("default")]] void curl_easy_reset(CURL* curl) {
  static const auto original = reinterpret_cast<void (*)(CURL*)>(dlsym(RTLD_NEXT, "curl_easy_reset"));
  original(curl);
  WithAuthorities(curl);
}
