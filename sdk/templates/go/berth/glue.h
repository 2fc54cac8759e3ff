/* SPDX-License-Identifier: Apache-2.0 */
/* What Go cannot do itself: call through a function pointer, and be one. */
#include <berth/backend.h>
#include <stdlib.h>

enum { glue_max_operations = 32 };

void glue_describe(const char* manifest);
void glue_add_operation(int index, const char* name);

/* Returns once either descriptor is readable or has hung up. */
void glue_await(int first, int second);

static inline berth_json* glue_create(const berth_host* host) { return host->json->create(); }

static inline void glue_release(const berth_host* host, berth_json* document) { host->json->release(document); }

static inline size_t glue_encode(const berth_host* host, const berth_json* value, void* buffer, size_t capacity) {
  return host->json->encode(value, buffer, capacity);
}

static inline size_t glue_descriptors(const berth_host* host, const berth_json* value, int* list, size_t capacity) {
  return host->json->descriptors(value, list, capacity);
}

static inline berth_status glue_decode(const berth_host* host, berth_json* value, const void* text, size_t length,
                                       const int* list, size_t count) {
  return host->json->decode(value, text, length, list, count);
}

static inline berth_status glue_set_descriptor(const berth_host* host, berth_json* value, int descriptor) {
  return host->json->set_descriptor(value, descriptor);
}

static inline berth_status glue_call(const berth_host* host, const char* service, const berth_json* request,
                                     berth_json* reply, const berth_call* within) {
  return host->call(host, service, request, reply, within);
}
