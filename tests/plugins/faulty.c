/* SPDX-License-Identifier: Apache-2.0 */
/* A backend with one fault, chosen by a FAULT_ macro, for the registry or the checker to find. */
#include <berth/backend.h>
#include <signal.h>
#include <unistd.h>

#if defined(FAULT_no_name)
#define MANIFEST "{\"version\": \"1\", \"isolation\": \"none\"}"
#elif defined(FAULT_bad_codes)
#define MANIFEST "{\"name\": \"x\", \"version\": \"1\", \"isolation\": \"none\", \"never_started_codes\": [\"125\"]}"
#elif defined(FAULT_misspelt)
#define MANIFEST "{\"name\": \"misspelt\", \"version\": \"1\", \"isolation\": \"none\", \"priorty\": 1}"
#else
#define MANIFEST "{\"name\": \"" NAME "\", \"version\": \"1\", \"isolation\": \"none\"}"
#endif

#if defined(FAULT_no_entry)
#define berth_backend_v1 berth_backend_v0
#endif

#if defined(FAULT_second_export)
int a_second_export;
#endif

__attribute__((constructor)) static void on_load(void) {
#if defined(FAULT_crash_on_load)
  (void)raise(SIGABRT);
#elif defined(FAULT_hang_on_load)
  for (;;) pause();
#endif
}

static berth_status refuse(void* handle, const berth_call* call) {
  (void)handle;
  (void)call;
#if defined(FAULT_unresolved)
  extern void a_function_that_nobody_defines(void);
  a_function_that_nobody_defines();
#endif
  return BERTH_FAILED;
}

const berth_backend* berth_backend_v1(void) {
  static berth_operation operations[] = {
      {"probe", refuse}, {"start", refuse}, {"stop", refuse}, {"list", refuse}, {"destroy", refuse}, {NULL, NULL},
  };
  static berth_backend backend = {sizeof backend, BERTH_ABI_MAJOR, 0, MANIFEST, NULL, NULL, operations};
#if defined(FAULT_wrong_abi)
  backend.abi_major = BERTH_ABI_MAJOR + 1;
#elif defined(FAULT_future_host)
  backend.oldest_host_minor = BERTH_ABI_MINOR + 1;
#elif defined(FAULT_no_destroy)
  operations[4].name = NULL;
#endif
  return &backend;
}
