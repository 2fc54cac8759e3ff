/* Linked into each program of a sanitized build, since some are started with no environment and no standard error.
 * SIGBUS is left alone, since a test loads a library that is cut short. */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming): their names. */
__attribute__((visibility("default"))) const char* __asan_default_options(void) {
  return "log_path=" BERTH_REPORTS
         "/report:handle_sigill=1:handle_sigbus=0:detect_odr_violation=0:quarantine_size_mb=32";
}

__attribute__((visibility("default"))) const char* __tsan_default_options(void) {
  return "log_path=" BERTH_REPORTS "/report:exitcode=0:handle_sigbus=0:atexit_sleep_ms=0:report_thread_leaks=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming) */
