/* SPDX-License-Identifier: Apache-2.0 */
/* A static program for a container: prints the errno of calls that the seccomp filter answers. */
#include <errno.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void show(const char* name, long result) { printf("%s %d\n", name, result < 0 ? errno : 0); }

int main(void) {
  show("clone3", syscall(SYS_clone3, NULL, 0));
  show("unknown", syscall(9999));
  show("keyctl", syscall(SYS_keyctl, 0, 0, 0));
  show("io_uring", syscall(SYS_io_uring_setup, 0, NULL));
  show("vsock", socket(AF_VSOCK, SOCK_STREAM, 0));
  show("user-namespace", syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
  show("inet", socket(AF_INET, SOCK_STREAM, 0));
  show("key-socket", socket(AF_KEY, SOCK_RAW, -1));
  show("bpf", syscall(SYS_bpf, -1, NULL, 0));
  show("statmount", syscall(457, NULL, NULL, 0, -1));
  return 0;
}
