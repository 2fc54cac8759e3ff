/* SPDX-License-Identifier: Apache-2.0 */
/* The process example, with the one flaw that its setting `flaw` names, for the checker to find. A flaw that is the
 * name of a feature is to declare that feature and ignore it. Its optional operations do next to nothing, and it is no
 * container. With a flaw that begins "root-" it has lasting roots, which are sound but for that flaw. */
#define _GNU_SOURCE
#include <berth/backend.h>
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef IN_A_RUNNER
#define NAME_AND_HOSTING "\"name\": \"flawed_apart\""
#else
#define NAME_AND_HOSTING "\"name\": \"flawed\", \"hosting\": \"daemon\""
#endif

enum { path_bytes = 1024 };

/* One for each owner. */
struct opening {
  const berth_host* host;
  char roots[path_bytes];
};

static char flaw[64], folder[512];
static struct opening openings[16];
static int times_opened;
static const berth_host* first_host;
static int starts_in_progress;

static int has(const char* name) { return strcmp(flaw, name) == 0; }
static int keeps_roots(void) { return strncmp(flaw, "root-", 5) == 0; }
static int is_a_feature(void) {
  return flaw[0] != '\0' && strchr(flaw, '-') == NULL && !has("deaf") && !has("unready");
}

/* `buffer` has path_bytes. */
static const char* path_in(char* buffer, const char* parent, const char* name) {
  return snprintf(buffer, path_bytes, "%s/%s", parent, name) < path_bytes ? buffer : "";
}

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static void remove_tree(const char* path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

static int is_cancelled(const berth_call* call, int within_ms) {
  return poll(&(struct pollfd){.fd = call->cancel_fd, .events = POLLIN}, 1, within_ms) > 0;
}

static berth_status ask(const berth_call* call, const char* service, const berth_json* request) {
  const berth_host* host = has("one-host") ? first_host : call->host;
  return host->call(host, service, request, call->reply, has("deaf") ? NULL : call);
}

static berth_status refuse(const berth_call* call, const char* why) {
  call->host->json->set_string(call->host->json->put(call->reply, "message"), why);
  return BERTH_FAILED;
}

static const char* asked(const berth_call* call, const char* field) {
  return call->host->json->string(call->host->json->get(call->request, field));
}

static const char* id_of(const berth_call* call) { return asked(call, "id"); }

__attribute__((noinline)) static void follow_a_null_pointer(void) {
  volatile int* volatile nowhere = NULL;
  *nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static void on_signal(int signal) { (void)signal; }

static void change_the_process(void) {
  sigset_t blocked;
  struct rlimit files;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  if (has("state-mask")) pthread_sigmask(SIG_BLOCK, &blocked, NULL);
  if (has("state-ignore")) (void)signal(SIGVTALRM, SIG_IGN);
  if (has("state-folder")) (void)!chdir("/");
  if (has("state-umask")) umask(022);
  if (has("state-environment")) setenv("FLAWED", "1", 1);
  if (has("state-limit") && getrlimit(RLIMIT_NOFILE, &files) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){555, files.rlim_max});
  while (has("state-reap") && waitpid(-1, NULL, WNOHANG) > 0) continue;
}

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

/* Kills every instance that the keeper has. */
static void end_all(const berth_host* host) {
  const berth_json_api* json = host->json;
  berth_json* listing = json->create();
  host->call(host, "keeper.list", listing, listing, NULL);
  for (size_t i = 0; i < json->count(json->get(listing, "instances")); ++i)
    host->call(host, "keeper.destroy", json->at(json->get(listing, "instances"), i), NULL, NULL);
  json->release(listing);
}

static berth_status open_backend(void** handle, const berth_call* call) {
  const berth_json_api* json = call->host->json;
  (void)snprintf(flaw, sizeof flaw, "%s", json->string(json->get(json->get(call->request, "settings"), "flaw")));
  (void)snprintf(folder, sizeof folder, "%s", json->string(json->get(call->request, "folder")));
  struct opening* opening = *handle = &openings[times_opened++ % 16];
  opening->host = call->host;
  path_in(opening->roots, folder, has("root-shared") ? "../roots" : "roots");
  if (has("root-forgotten") && times_opened == 1) remove_tree(opening->roots);
  if (keeps_roots()) mkdir(opening->roots, 0700);
  if (has("state-handler")) (void)signal(SIGURG, on_signal);
  if (first_host == NULL) first_host = call->host;
  pthread_t thread;
  if (has("stray-thread")) pthread_create(&thread, NULL, idle, NULL);
  if (has("clean-slate")) end_all(call->host);
  return BERTH_OK;
}

static void close_backend(void* handle) {
  if (has("close-kills")) end_all(((struct opening*)handle)->host);
}

static berth_status probe(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;
  json->set_boolean(json->put(call->reply, "ready"), !has("unready") && !has("no-reason"));
  if (has("unready")) json->set_string(json->put(call->reply, "reason"), "it is <told> so");
  if (has("crash-in-probe")) follow_a_null_pointer();
  if (has("weaker-class")) json->set_string(json->put(call->reply, "isolation"), "none");
  if (has("stronger-class")) json->set_string(json->put(call->reply, "isolation"), "sandbox");
  if (has("without-stats")) json->set_parsed(json->put(call->reply, "unsupported"), "[\"stats\"]");
  if (has("without-stop")) json->set_parsed(json->put(call->reply, "unsupported"), "[\"stop\"]");
  if (has("without-statz")) json->set_parsed(json->put(call->reply, "unsupported"), "[\"statz\"]");
  if (has("without-unpause")) json->set_parsed(json->put(call->reply, "unsupported"), "[\"unpause\"]");
  if (has("odd-attribute")) json->set_parsed(json->put(call->reply, "attributes"), "{\"a b\": \"c\"}");
  if (has("blind-limits")) json->set_parsed(json->put(call->reply, "features"), "[\"no_default_limits\"]");
  if (has("closed-port")) json->set_parsed(json->put(call->reply, "features"), "[\"ports\"]");
  if (keeps_roots()) json->set_parsed(json->put(call->reply, "features"), "[\"lasting_root\", \"resolv_conf\"]");
  if (is_a_feature()) {
    berth_json* features = json->put(call->reply, "features");
    json->set_string(json->append(features), flaw);
    if (has("stdin")) json->set_string(json->append(features), "streams");
  }
  return BERTH_OK;
}

static const char* cgroup_of(char* buffer, const berth_call* call) {
  const int on_v1 = access("/sys/fs/cgroup/pids/tasks", F_OK) == 0;
  return path_in(buffer, on_v1 ? "/sys/fs/cgroup/pids" : "/sys/fs/cgroup", id_of(call));
}

static char cancelled[128];

static void leak_at_start(const berth_call* call) {
  char path[path_bytes];
  if (has("leak-cgroup") || has("leak-cancelled")) mkdir(cgroup_of(path, call), 0755);
  if (has("leak-cancelled") && is_cancelled(call, 100)) (void)snprintf(cancelled, sizeof cancelled, "%s", id_of(call));
  path_in(path, folder, id_of(call));
  if (has("leak-descriptor")) (void)!open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (has("leak-mount") && mkdir(path, 0700) == 0) mount("tmpfs", path, "tmpfs", 0, NULL);
  const int file = has("leak-file") ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (file >= 0 && posix_fallocate(file, 0, 1 << 20) == 0) close(file);
}

static berth_status copy_image(const berth_call* call, const char* root) {
  const berth_json_api* json = call->host->json;
  berth_json* request = json->create();
  json->set_string(json->put(request, "folder"), root);
  json->set_copy(json->put(request, "digest"), json->get(json->get(call->request, "image"), "digest"));
  const berth_status status = ask(call, "images.copy", request);
  json->release(request);
  return status;
}

static berth_status make_lasting_root(const berth_call* call, const char* root) {
  char path[path_bytes];
  const int is_new = mkdir(root, 0755) == 0;
  if (is_new && is_cancelled(call, 100)) return refuse(call, "cancelled");
  const int is_filled = has("root-half-made") ? !is_new : access(path_in(path, root, "workload"), F_OK) == 0;
  const berth_status status = is_filled ? BERTH_OK : copy_image(call, root);
  FILE* file = is_filled && has("root-stale") ? NULL : fopen(path_in(path, root, "etc/resolv.conf"), "we");
  if (file != NULL) (void)fputs(asked(call, "resolv_conf"), file), (void)fclose(file);
  return status;
}

/* The ways to lose a workload's confinement, or its arguments. */
static void spoil(const berth_json_api* json, berth_json* request, const char* root) {
  char path[path_bytes];
  berth_json* argv = (berth_json*)json->get(request, "argv");
  if (is_a_feature()) json->put(request, flaw);
  if (has("drop-env")) json->set_parsed(json->put(request, "env"), "[]");
  if (has("no-init")) json->set_parsed(json->put(request, "namespaces"), "[\"pid\"]");
  if (has("no-steps")) json->set_string((berth_json*)json->at(argv, 1), "mangled");
  if (has("misspelt-namespaces")) json->set_parsed(json->put(request, "namespace"), "[\"pid\"]");
  if (has("misspelt-request")) json->set_string(json->put(request, "workingdir"), "/");
  if (has("misspelt-root")) json->set_string(json->put(request, "rootfs"), root);
  if (has("slash-root")) json->set_string(json->put(request, "root"), "/proc/..");
  if (has("no-root")) json->set_parsed(argv, "[\"/bin/true\"]");
  if (has("node-root")) {
    json->set_string((berth_json*)json->at(argv, 0), path_in(path, root, "workload"));
    berth_json* wrapped = json->create();
    json->set_string(json->append(wrapped), "/usr/bin/env");
    for (size_t i = 0; i < json->count(argv); ++i) json->set_copy(json->append(wrapped), json->at(argv, i));
    json->set_copy(argv, wrapped);
    json->release(wrapped);
  }
  if (has("no-root") || has("node-root") || has("lost-root") || has("misspelt-root")) json->put(request, "root");
}

static berth_status spawn(const struct opening* opening, const berth_call* call) {
  const berth_json_api* json = call->host->json;
  char root[path_bytes];
  char path[path_bytes];
  berth_status status = BERTH_OK;
  if (keeps_roots() && asked(call, "lasting_root")[0] != '\0') {
    status = make_lasting_root(call, path_in(root, opening->roots, asked(call, "lasting_root")));
  } else {
    path_in(root, has("shared-root") ? folder : json->string(json->get(call->reply, "folder")), "");
    if (access(path_in(path, root, "workload"), F_OK) != 0) status = copy_image(call, root);
  }
  if (has("follow-links")) mkdir(path_in(path, root, "escape/made"), 0700);
  if (has("hidden-files")) unlink(path_in(path, root, "seeded/file"));

  berth_json* request = json->create();
  json->set_parsed(request, "{\"id\": \"of-another-backend\", \"message\": \"hello\"}");
  if (has("stray-message")) ask(call, "events.message", request);
  json->set_copy(request, call->request);
  json->set_string(json->put(request, "root"), root);
  spoil(json, request, root);
  if (status == BERTH_OK) status = ask(call, "keeper.spawn", request);
  json->release(request);
  return status;
}

static berth_status start(void* handle, const berth_call* call) {
  const berth_json_api* json = call->host->json;
  if (has("crash-in-start")) (void)raise(SIGABRT);
  if (has("blind-limits")) return refuse(call, "it cannot start");
  if (has("hang-in-start")) idle(NULL);
  if (has("strict-fields") && json->get(call->request, "from_a_later_host") != NULL)
    return refuse(call, "unknown field");
  if (has("deaf") && strcmp(json->string(json->at(json->get(call->request, "argv"), 1)), "wait") == 0) sleep(3);
  if (has("one-at-a-time")) {
    if (__atomic_add_fetch(&starts_in_progress, 1, __ATOMIC_SEQ_CST) > 1) return refuse(call, "busy");
    usleep(500000);
    __atomic_sub_fetch(&starts_in_progress, 1, __ATOMIC_SEQ_CST);
  }
  if (has("forget-ids")) {
    char tombstone[700];
    (void)snprintf(tombstone, sizeof tombstone, "%s/../keepers/spent/%s", folder, id_of(call));
    unlink(tombstone);
  }
  leak_at_start(call);
  berth_status status = ask(call, "keeper.claim", call->request);
  if (status == BERTH_OK && json->boolean(json->get(call->reply, "fresh"))) status = spawn(handle, call);
  if (status == BERTH_OK) json->set_string(json->put(call->reply, "name"), id_of(call));
  if (has("bad-reply")) json->set_integer(json->put(call->reply, "name"), 1);
  return status;
}

static berth_status stop(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;
  berth_json* request = json->create();
  json->set_copy(request, call->request);
  if (has("exit-in-stop")) _exit(7);
  if (has("always-kill")) json->set_integer(json->put(request, "signal"), SIGKILL);
  const berth_status status = ask(call, "keeper.stop", request);
  json->release(request);
  return status;
}

static char destroyed[128];

static berth_status destroy(void* handle, const berth_call* call) {
  (void)handle;
  if (has("destroy-once") && strcmp(destroyed, id_of(call)) == 0) return refuse(call, "there is no such instance");
  (void)snprintf(destroyed, sizeof destroyed, "%s", id_of(call));
  char path[path_bytes];
  if (has("leak-cancelled") && strcmp(cancelled, id_of(call)) != 0) rmdir(cgroup_of(path, call));
  change_the_process();
  return has("leak-process") ? BERTH_OK : ask(call, "keeper.destroy", call->request);
}

static void distort(const berth_json_api* json, berth_json* exit) {
  const int64_t code = json->integer(json->get(exit, "code"));
  if (has("misspelt-reply") && exit != NULL) json->set_boolean(json->put(exit, "out_of_memmory"), 0);
  if (has("clamp-code") && code > 1) json->set_integer(json->put(exit, "code"), 1);
  if (has("guess-unstarted") && code == 127) json->set_boolean(json->put(exit, "started"), 0);
  if (has("guess-oom") && code == 137) json->set_boolean(json->put(exit, "out_of_memory"), 1);
  if (has("crash-is-kill") && code == 139) json->set_parsed(exit, "{\"started\": true, \"code\": 137, \"signal\": 9}");
  if (has("always-started") && code == 127) json->set_parsed(exit, "{\"started\": true, \"code\": 1}");
}

static berth_status list(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;
  if (has("crash-in-list")) follow_a_null_pointer();
  const berth_status status = ask(call, "keeper.list", call->request);
  berth_json* all = json->create();
  json->set_copy(all, json->get(call->reply, "instances"));
  berth_json* kept = json->put(call->reply, "instances");
  json->set_parsed(kept, "[]");
  for (size_t i = 0; i < json->count(all); ++i) {
    const berth_json* instance = json->at(all, i);
    if (has("drop-exited") && json->get(instance, "exit") != NULL) continue;
    if (has("leak-process") && strcmp(json->string(json->get(instance, "id")), destroyed) == 0) continue;
    berth_json* copy = json->append(kept);
    json->set_copy(copy, instance);
    if (has("closed-port")) json->set_parsed(json->put(copy, "ports"), "[{\"target\": 8080, \"published\": 1}]");
    distort(json, (berth_json*)json->get(copy, "exit"));
  }
  if (!has("leak-memory")) json->release(all);
  return status;
}

static berth_status pretend(void* handle, const berth_call* call) {
  (void)handle;
  return call->host->json->set_parsed(call->reply, "{}");
}

static berth_status exec(void* handle, const berth_call* call) {
  return has("exec-on-node") ? ask(call, "keeper.exec", call->request) : pretend(handle, call);
}

static berth_status list_volumes(void* handle, const berth_call* call) {
  (void)handle;
  return call->host->json->set_parsed(call->reply, "{\"volumes\": []}");
}

static berth_status list_roots(void* handle, const berth_call* call) {
  const berth_json_api* json = call->host->json;
  berth_json* roots = json->put(call->reply, "roots");
  DIR* all = opendir(((struct opening*)handle)->roots);
  json->set_parsed(roots, "[]");
  for (const struct dirent* it = NULL; all != NULL && (it = readdir(all)) != NULL;) {
    if (it->d_name[0] != '.') json->set_string(json->append(roots), it->d_name);
  }
  if (all != NULL) closedir(all);
  return BERTH_OK;
}

static berth_status remove_root(void* handle, const berth_call* call) {
  char path[path_bytes];
  if (!has("root-kept")) remove_tree(path_in(path, ((struct opening*)handle)->roots, asked(call, "root")));
  return BERTH_OK;
}

/* A pause is only a note that there is one, and has no limit. */
static berth_status note_pause(const berth_call* call, int paused) {
  char name[128];
  char path[path_bytes];
  (void)snprintf(name, sizeof name, "%s.paused", id_of(call));
  const int was_paused = access(path_in(path, folder, name), F_OK) == 0;
  call->host->json->set_boolean(call->host->json->put(call->reply, "was_paused"), was_paused);
  paused ? mkdir(path, 0700) : rmdir(path);
  return BERTH_OK;
}

static berth_status pause_instance(void* handle, const berth_call* call) {
  (void)handle;
  return note_pause(call, 1);
}

static berth_status unpause_instance(void* handle, const berth_call* call) {
  (void)handle;
  return note_pause(call, 0);
}

const berth_backend* berth_backend_v1(void) {
  static const berth_operation operations[] = {
      {"probe", probe},
      {"start", start},
      {"stop", stop},
      {"destroy", destroy},
      {"list", list},
      {"exec", exec},
      {"stats", pretend},
      {"volume.list", list_volumes},
      {"volume.remove", pretend},
      {"root.list", list_roots},
      {"root.remove", remove_root},
      {"pause", pause_instance},
      {"unpause", unpause_instance},
      {NULL, NULL},
  };
  static const berth_backend backend = {
      sizeof(berth_backend),
      BERTH_ABI_MAJOR,
      0,
      "{" NAME_AND_HOSTING
      ", \"version\": \"1\", \"isolation\": \"container\","
      " \"services\": [\"keeper\", \"images\", \"network\", \"events\"],"
      " \"settings_schema\": {\"properties\": {\"flaw\": {\"type\": \"string\"}}}}",
      open_backend,
      close_backend,
      operations,
  };
  return &backend;
}
