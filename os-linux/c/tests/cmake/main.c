#include <transom.h>

int main(void) {
  transom_endpoint *endpoint;
  return transom_open(NULL, 0, &endpoint) != TRANSOM_OK || transom_close(endpoint) != TRANSOM_OK;
}
