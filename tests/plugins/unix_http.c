/* SPDX-License-Identifier: Apache-2.0 */
/* unix-http SOCKET METHOD PATH: prints the whole answer. It says on its error stream when it has sent the request. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  (void)snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
  const int server = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(server, (struct sockaddr*)&address, sizeof address) != 0 ||
      dprintf(server, "%s %s HTTP/1.1\r\nHost: docker\r\nConnection: close\r\n\r\n", argv[2], argv[3]) < 0) {
    perror(argv[1]);
    return 1;
  }
  (void)fputs("sent\n", stderr);
  char buffer[4096];
  for (ssize_t count = 0; (count = read(server, buffer, sizeof buffer)) > 0;) {
    if (write(STDOUT_FILENO, buffer, (size_t)count) != count) return 1;
  }
  return 0;
}
