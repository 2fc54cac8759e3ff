/* SPDX-License-Identifier: Apache-2.0 */
/* Answers each datagram on port 7 with itself. */
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void) {
  const int server = socket(AF_INET, SOCK_DGRAM, 0);
  struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(7)};
  if (bind(server, (struct sockaddr*)&peer, sizeof peer) != 0 || write(STDOUT_FILENO, "listening\n", 10) < 0) return 1;
  for (;;) {
    char data[65536];
    socklen_t size = sizeof peer;
    const ssize_t count = recvfrom(server, data, sizeof data, 0, (struct sockaddr*)&peer, &size);
    if (count > 0) sendto(server, data, (size_t)count, 0, (struct sockaddr*)&peer, size);
  }
}
