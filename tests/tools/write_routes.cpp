// SPDX-License-Identifier: Apache-2.0
// Prints the routes that a daemon serves, a line each: the method, the pattern and the access that it asks for.
#include "core/api/v1/routes.hpp"
#include "support/files.hpp"

int main() {
  using namespace berth;
  std::string text;
  for (const api::HttpRoute& route : api::all_routes())
    text += cat(route.method, ' ', route.pattern, ' ', name_of(route.access), '\n');
  return write_all(STDOUT_FILENO, text) ? 0 : 1;
}
