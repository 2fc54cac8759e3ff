/* SPDX-License-Identifier: Apache-2.0 */
/* Linked into each program of a sanitized build, since some are started with no environment and no standard error.
 * SIGBUS is left alone, since a test loads a library that is cut short. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming): their names. */
__attribute__((visibility("default"))) const char* __asan_default_options(void) {
  return "log_path=" BERTH_REPORTS
         "/report:handle_sigill=1:handle_sigbus=0:detect_odr_violation=0:quarantine_size_mb=32";
}

__attribute__((visibility("default"))) const char* __tsan_default_options(void) {
  return "log_path=" BERTH_REPORTS "/report:exitcode=0:handle_sigbus=0:atexit_sleep_ms=0:report_thread_leaks=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming) */

/* GCC 12's ThreadSanitizer does not know this call, and so would not see that a timed mutex is held. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock, const struct timespec* until) {
  for (struct timespec now; pthread_mutex_trylock(mutex) != 0; usleep(200)) {
    clock_gettime(clock, &now);
    if (now.tv_sec == until->tv_sec ? now.tv_nsec > until->tv_nsec : now.tv_sec > until->tv_sec) return ETIMEDOUT;
  }
  return 0;
}

/* It also takes all threads to share one table of descriptors. One that gets its own is given numbers that are seldom
 * in use in the other. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int close_range(unsigned first, unsigned last, int flags) {
  const long closed = syscall(SYS_close_range, first, last, flags);
  while (closed == 0 && (flags & CLOSE_RANGE_UNSHARE) != 0 && (unsigned long)syscall(SYS_dup, 0) < 1000) continue;
  return (int)closed;
}
