// SPDX-License-Identifier: Apache-2.0
#include "glue.h"

#include <errno.h>
#include <poll.h>

/* From berth.go. Each waits until Go's runtime has started, and has run every init(). */
void berthAwaitInit(void);
berth_status berthOpen(uintptr_t* handle, berth_call* call);
berth_status berthRun(int index, uintptr_t handle, berth_call* call);
void berthClose(uintptr_t handle);

static berth_status open_backend(void** handle, const berth_call* call) {
  return berthOpen((uintptr_t*)handle, (berth_call*)call);
}

static void close_backend(void* handle) { berthClose((uintptr_t)handle); }

/* An operation is not told its name, so each needs a function of its own. They are numbered in octal. */
#define EIGHT(each, high) \
  each(high##0) each(high##1) each(high##2) each(high##3) each(high##4) each(high##5) each(high##6) each(high##7)
#define EVERY(each) EIGHT(each, 00) EIGHT(each, 01) EIGHT(each, 02) EIGHT(each, 03)
#define DEFINE(index)                                                     \
  static berth_status run_##index(void* handle, const berth_call* call) { \
    return berthRun(index, (uintptr_t)handle, (berth_call*)call);         \
  }
#define NAME(index) run_##index,

EVERY(DEFINE)
static const berth_operation_fn functions[glue_max_operations] = {EVERY(NAME)};
static berth_operation operations[glue_max_operations + 1];

static berth_backend backend = {
    .size = sizeof(berth_backend),
    .abi_major = BERTH_ABI_MAJOR,
    .oldest_host_minor = BERTH_OLDEST_HOST_MINOR,
    .open = open_backend,
    .close = close_backend,
    .operations = operations,
};

void glue_describe(const char* manifest) { backend.manifest = manifest; }

void glue_add_operation(int index, const char* name) { operations[index] = (berth_operation){name, functions[index]}; }

void glue_await(int first, int second) {
  struct pollfd watched[] = {{.fd = first, .events = POLLIN}, {.fd = second, .events = POLLIN}};
  while (poll(watched, 2, -1) < 0 && errno == EINTR) continue;
}

const berth_backend* berth_backend_v1(void) {
  berthAwaitInit();
  return &backend;
}
