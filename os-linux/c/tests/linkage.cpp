// The header as C++, with C linkage and lambdas as callbacks. It prints the library's release.

#include <transom.h>

#include <cassert>
#include <cstdio>

int main() {
  transom_endpoint *endpoint;
  transom_to to{};
  to.flags = TRANSOM_ACTIVE;
  bool ran = false;
  auto handler = [](transom_endpoint *, const transom_active *, void *flag) {
    *static_cast<bool *>(flag) = true;
  };
  auto look = [](void *flag) { return *static_cast<bool *>(flag); };
  assert(transom_open(nullptr, 0, &endpoint) == TRANSOM_OK);
  assert(transom_loopback(endpoint, &to.peer) == TRANSOM_OK);
  assert(transom_set_handler(endpoint, 0, handler, &ran) == TRANSOM_OK);
  assert(transom_send(endpoint, &to, nullptr, 0, TRANSOM_FOREVER) == TRANSOM_OK);
  assert(transom_run_until(endpoint, look, &ran, TRANSOM_FOREVER) == TRANSOM_OK);
  std::puts(transom_version());
  return transom_close(endpoint);
}
