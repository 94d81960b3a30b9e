// The header as C++, with C linkage and lambdas as callbacks. It prints the library's release.

#include <transom.h>

#include <err.h>

#include <cstdio>

static void check(transom_status status) {
  if (status < 0) errx(1, "%s", transom_last_error());
}

int main() {
  transom_endpoint *endpoint;
  transom_to to{};
  to.flags = TRANSOM_ACTIVE;
  bool ran = false;
  auto handler = [](transom_endpoint *, const transom_active *, void *flag) {
    *static_cast<bool *>(flag) = true;
  };
  auto look = [](void *flag) { return *static_cast<bool *>(flag); };
  check(transom_open(nullptr, 0, &endpoint));
  check(transom_loopback(endpoint, &to.peer));
  check(transom_set_handler(endpoint, 0, handler, &ran));
  check(transom_send(endpoint, &to, nullptr, 0, TRANSOM_FOREVER));
  check(transom_run_until(endpoint, look, &ran, TRANSOM_FOREVER));
  std::puts(transom_version());
  return transom_close(endpoint);
}
