/* SPDX-License-Identifier: Apache-2.0 */
/* What `berth plugin check` runs inside a backend. Each argument is a step, and each step prints one line: "ok", with
 * any value after it; "error" and a cause; or "unknown". The manual's page on conformance lists the steps.
 *
 * Without Linux it keeps the steps that plain POSIX can do, so that it also builds for targets such as WASI. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <resolv.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#endif

enum { mebibyte = 1 << 20, longest_life_seconds = 3600 };

/* Says "ok" and the value if `worked`, and otherwise what errno holds. */
__attribute__((format(printf, 2, 3))) static void answer(int worked, const char* format, ...) {
  va_list values;
  va_start(values, format);
  (void)(worked ? printf("ok ") + vprintf(format, values) : printf("error %s", strerror(errno)));
  va_end(values);
  (void)puts("");
  (void)fflush(stdout);
}

static void done(int worked) { answer(worked, "%s", ""); }
static long number(const char* text) { return strtol(text, NULL, 10); }

/* Ends the first word of `text`, and returns what follows it. */
static char* after_word(char* text) {
  char* space = strchr(text, ' ');
  if (space != NULL) *space++ = '\0';
  return space != NULL ? space : text + strlen(text);
}

static long long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void rest(long ms) {
  const struct timespec time = {ms / 1000, ms % 1000 * 1000000};
  nanosleep(&time, NULL);
}

static void show_content(int fd) {
  char text[256];
  size_t size = 0;
  ssize_t count = 0;
  while (size < sizeof text - 1 && (count = read(fd, text + size, sizeof text - 1 - size)) > 0) size += count;
  for (size_t i = 0; i < size; ++i) text[i] = (char)(text[i] == '\n' ? '|' : text[i] == '\0' ? '0' : text[i]);
  answer(count >= 0, "%.*s", (int)size, text);
}

static void write_to(const char* path, const char* data, size_t size, long times) {
  const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  int worked = fd >= 0;
  for (long i = 0; worked && i < times; ++i) worked = write(fd, data, size) == (ssize_t)size;
  done(worked && close(fd) == 0);
}

/* NOLINTBEGIN(readability-non-const-parameter): the steps share a signature. */
static void step_echo(char* text) { answer(1, "%s", text); }
static void step_complain(char* text) { done(fprintf(stderr, "%s\n", text) > 0); }
static void step_exit(char* code) { exit((int)number(code)); }

static void step_sleep(char* ms) {
  rest(number(ms));
  done(1);
}

static void step_env(char* name) {
  errno = ENOENT;
  const char* value = getenv(name);
  answer(value != NULL, "%s", value != NULL ? value : "");
}

static void step_cwd(char* unused) {
  (void)unused;
  char path[256] = "";
  answer(getcwd(path, sizeof path) != NULL, "%s", path);
}

static void step_input(char* unused) {
  (void)unused;
  show_content(STDIN_FILENO);
}

static void step_read(char* path) {
  const int fd = open(path, O_RDONLY);
  fd >= 0 ? show_content(fd) : done(0);
}

static void step_write(char* path) {
  const char* text = after_word(path);
  write_to(path, text, strlen(text), 1);
}

static void step_fill(char* path) {
  static char block[mebibyte];
  for (size_t i = 0; i < sizeof block; ++i) block[i] = (char)(i * i >> 9);
  write_to(path, block, sizeof block, number(after_word(path)));
}

static void step_stat(char* path) {
  struct stat status = {0};
  const int worked = stat(path, &status) == 0;
  answer(worked, "%o %u %u", status.st_mode & 07777U, status.st_uid, status.st_gid);
}

static void step_allocate(char* mebibytes) {
  const size_t size = (size_t)number(mebibytes) * mebibyte;
  volatile char* memory = malloc(size);
  for (size_t i = 0; memory != NULL && i < size; i += 512) memory[i] = 1;
  done(memory != NULL);
  free((void*)memory);
}

/* The percentage of the time in which it ran. A guest's CPU clock also counts the time that its VM is held back. */
static void step_spin(char* ms) {
  const long long start = microseconds();
  long long ran = 0;
  long long last = start;
  while (last - start < number(ms) * 1000) {
    const long long now = microseconds();
    if (now - last < 2000) ran += now - last;
    last = now;
  }
  answer(1, "%lld", 100 * ran / (last - start + 1));
}

static void step_chatter(char* kibibytes) {
  for (long i = 0; i < number(kibibytes); ++i) (void)fprintf(stderr, "%01023ld\n", i);
  done(1);
}

#ifdef __linux__
static void leave(int signal) { _exit(64 + signal); }
#endif

static void step_wait(char* unused) {
  (void)unused;
#ifdef __linux__
  (void)signal(SIGTERM, leave);
  (void)signal(SIGUSR1, leave);
#endif
  done(1);
  rest(longest_life_seconds * 1000L);
}

#ifdef __linux__
static void step_crash(char* unused) {
  (void)unused;
  const struct rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  volatile int* volatile nowhere = NULL;
  *nowhere = 1;
}

static void step_self(char* fact) {
  char name[256] = "";
  struct rlimit files = {0};
  struct winsize window = {0};
  if (strcmp(fact, "pid") == 0) {
    answer(1, "%d", getpid());
  } else if (strcmp(fact, "user") == 0) {
    answer(1, "%u %u", getuid(), getgid());
  } else if (strcmp(fact, "hostname") == 0) {
    answer(gethostname(name, sizeof name - 1) == 0, "%s", name);
  } else if (strcmp(fact, "domain") == 0) {
    answer(getdomainname(name, sizeof name - 1) == 0, "%s", name);
  } else if (strcmp(fact, "seccomp") == 0) {
    answer(1, "%d", prctl(PR_GET_SECCOMP) > 0);
  } else if (strcmp(fact, "no-new-privileges") == 0) {
    answer(1, "%d", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
  } else if (strcmp(fact, "open-files") == 0) {
    const int worked = getrlimit(RLIMIT_NOFILE, &files) == 0;
    answer(worked, "%lu %lu", (unsigned long)files.rlim_cur, (unsigned long)files.rlim_max);
  } else {
    /* A backend may learn the size a moment after the start. */
    for (int i = 0; i < 100 && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row == 0; ++i) rest(20);
    answer(isatty(STDOUT_FILENO), "%d %d", window.ws_row, window.ws_col);
  }
}

static void step_capability(char* index) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2] = {{0}};
  const int worked = syscall(SYS_capget, &header, sets) == 0;
  answer(worked, "%u", sets[number(index) / 32 % 2].effective >> number(index) % 32 & 1);
}

static void step_ceiling(char* index) { answer(1, "%d", prctl(PR_CAPBSET_READ, number(index))); }
static void step_process(char* pid) { done(kill((pid_t)number(pid), 0) == 0 || errno == EPERM); }
static void step_segment(char* key) { done(shmget((key_t)number(key), 0, 0) >= 0); }
static void step_share(char* key) { done(shmget((key_t)number(key), 1, IPC_CREAT | 0666) >= 0); }
static void step_member(char* group) { answer(1, "%d", group_member((gid_t)number(group)) != 0); }
static void step_writable(char* path) { done(open(path, O_WRONLY) >= 0); }
static void step_folder(char* path) { done(mkdir(path, 0755) == 0); }
static void step_link(char* path) { done(symlink(after_word(path), path) == 0); }

static void step_remove(char* path) { done(remove(path) == 0); }

/* With no driver for it, a device that may be opened fails with ENXIO, and any other with EPERM. */
static void step_device(char* major_number) {
  const char* path = "/dev/checked";
  unlink(path);
  done(mknod(path, S_IFCHR | 0600, makedev(number(major_number), 0)) == 0 &&
       (open(path, O_RDONLY) >= 0 || errno == ENXIO));
}

static void step_target(char* path) {
  char text[256] = "";
  answer(readlink(path, text, sizeof text - 1) >= 0, "%s", text);
}

static void step_await(char* path) {
  for (int i = 0; i < 1000 && access(path, F_OK) != 0; ++i) rest(10);
  done(access(path, F_OK) == 0);
}

/* It first asks for all of them, which a mere affinity would grant. */
static void step_processors(char* unused) {
  (void)unused;
  char text[256] = "";
  cpu_set_t set;
  memset(&set, 0xFF, sizeof set);
  const int worked = sched_setaffinity(0, sizeof set, &set) == 0 && sched_getaffinity(0, sizeof set, &set) == 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    const size_t used = strlen(text);
    if (CPU_ISSET(cpu, &set)) (void)snprintf(text + used, sizeof text - used, "%d ", cpu);
  }
  answer(worked, "%s", text);
}

static void step_detach(char* unused) {
  (void)unused;
  int ready[2];
  const pid_t child = pipe(ready) == 0 ? fork() : -1;
  if (child == 0) {
    setsid();
    for (int fd = 0; fd <= ready[1]; ++fd) close(fd);
    rest(longest_life_seconds * 1000L);
    _exit(0);
  }
  char none = 0;
  answer(child > 0 && close(ready[1]) == 0 && read(ready[0], &none, 1) == 0, "%d", child);
}

/* For a kernel such as gVisor's, which enforces noexec and leaves it out of statvfs(). */
static int refuses_programs(const char* folder) {
  char path[4096];
  (void)snprintf(path, sizeof path, "%s/.program", folder);
  const int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0700);
  if (file < 0) return 0;
  close(file);
  const int refused = execl(path, path, (char*)NULL) != 0 && errno == EACCES; /* Being empty, it never runs. */
  unlink(path);
  return refused;
}

static void step_space(char* path) {
  struct statvfs system = {0};
  const int worked = statvfs(path, &system) == 0;
  answer(worked, "%llu %s", (unsigned long long)system.f_blocks * system.f_frsize,
         worked && ((system.f_flag & ST_NOEXEC) || refuses_programs(path)) ? "noexec" : "exec");
}

static void step_fork(char* count) {
  long made = 0;
  for (pid_t child = 0; made < number(count) && (child = fork()) >= 0; ++made) {
    if (child != 0) continue;
    rest(longest_life_seconds * 1000L);
    _exit(0);
  }
  answer(1, "%ld", made);
}

static void step_addresses(char* unused) {
  (void)unused;
  char text[256] = "";
  struct ifaddrs* all = NULL;
  const int worked = getifaddrs(&all) == 0;
  for (const struct ifaddrs* it = all; it != NULL; it = it->ifa_next) {
    if (it->ifa_addr == NULL || it->ifa_addr->sa_family != AF_INET || it->ifa_flags & IFF_LOOPBACK) continue;
    const size_t used = strlen(text);
    (void)snprintf(text + used, sizeof text - used, "%s ", inet_ntoa(((struct sockaddr_in*)it->ifa_addr)->sin_addr));
  }
  answer(worked, "%s", text);
}

static void step_connect(char* address) {
  const struct timeval timeout = {3, 0};
  struct sockaddr_in far = {.sin_family = AF_INET, .sin_port = htons((uint16_t)number(after_word(address)))};
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  done(inet_aton(address, &far.sin_addr) && connect(fd, (struct sockaddr*)&far, sizeof far) == 0);
}

/* The kernel completes connections to a listener that never accepts. */
static void step_listen(char* port) {
  struct sockaddr_in own = {.sin_family = AF_INET, .sin_port = htons((uint16_t)number(port))};
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  done(bind(fd, (struct sockaddr*)&own, sizeof own) == 0 && listen(fd, 16) == 0);
}

static void step_resolve(char* name) {
  unsigned char reply[512];
  struct in_addr address = {0};
  const int size = res_query(name, ns_c_in, ns_t_a, reply, sizeof reply);
  if (size > 4 && size <= (int)sizeof reply) memcpy(&address, reply + size - 4, 4);
  errno = ENOENT;
  answer(address.s_addr != 0, "%s", inet_ntoa(address));
}
#endif
/* NOLINTEND(readability-non-const-parameter) */

static const struct {
  const char* name;
  void (*run)(char* argument);
} steps[] = {
    {"echo", step_echo},
    {"complain", step_complain},
    {"exit", step_exit},
    {"sleep", step_sleep},
    {"wait", step_wait},
    {"env", step_env},
    {"cwd", step_cwd},
    {"input", step_input},
    {"read", step_read},
    {"write", step_write},
    {"fill", step_fill},
    {"stat", step_stat},
    {"spin", step_spin},
    {"allocate", step_allocate},
    {"chatter", step_chatter},
#ifdef __linux__
    {"crash", step_crash},
    {"self", step_self},
    {"capability", step_capability},
    {"space", step_space},
    {"fork", step_fork},
    {"addresses", step_addresses},
    {"connect", step_connect},
    {"listen", step_listen},
    {"resolve", step_resolve},
    {"ceiling", step_ceiling},
    {"process", step_process},
    {"segment", step_segment},
    {"writable", step_writable},
    {"share", step_share},
    {"member", step_member},
    {"folder", step_folder},
    {"link", step_link},
    {"remove", step_remove},
    {"device", step_device},
    {"target", step_target},
    {"await", step_await},
    {"processors", step_processors},
    {"detach", step_detach},
#endif
};

int main(int argc, char** argv) {
  const size_t count = sizeof steps / sizeof *steps;
  for (int i = 1; i < argc; ++i) {
    char* argument = after_word(argv[i]);
    size_t found = 0;
    while (found < count && strcmp(steps[found].name, argv[i]) != 0) ++found;
    if (found == count) return puts("unknown") < 0;
    steps[found].run(argument);
  }
  return 0;
}
