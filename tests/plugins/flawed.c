/* The process example, with the one flaw that its setting `flaw` names, for the checker to find. A flaw that is the
 * name of a feature is to declare that feature and ignore it. Its optional operations do nothing, and it is no
 * container. */
#define _GNU_SOURCE
#include <berth/backend.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static char flaw[64], folder[512];
static const berth_host* first_host;
static int starts_in_progress;

static int has(const char* name) { return strcmp(flaw, name) == 0; }

static berth_status ask(const berth_call* call, const char* service, const berth_json* request) {
  const berth_host* host = has("one-host") ? first_host : call->host;
  return host->call(host, service, request, call->reply, has("deaf") ? NULL : call);
}

static berth_status refuse(const berth_call* call, const char* why) {
  call->host->json->set_string(call->host->json->put(call->reply, "message"), why);
  return BERTH_FAILED;
}

static const char* id_of(const berth_call* call) {
  return call->host->json->string(call->host->json->get(call->request, "id"));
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
  *handle = (void*)call->host;
  if (first_host == NULL) first_host = call->host;
  pthread_t thread;
  if (has("stray-thread")) pthread_create(&thread, NULL, idle, NULL);
  if (has("clean-slate")) end_all(call->host);
  return BERTH_OK;
}

static void close_backend(void* handle) {
  if (has("close-kills")) end_all(handle);
}

static berth_status probe(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;
  json->set_boolean(json->put(call->reply, "ready"), !has("unready") && !has("no-reason"));
  if (has("unready")) json->set_string(json->put(call->reply, "reason"), "it is <told> so");
  if (strchr(flaw, '-') == NULL && !has("deaf") && !has("unready")) {
    berth_json* features = json->put(call->reply, "features");
    json->set_string(json->append(features), flaw);
    if (has("stdin")) json->set_string(json->append(features), "streams");
  }
  return BERTH_OK;
}

static void leak_at_start(const berth_call* call) {
  char path[600];
  (void)snprintf(path, sizeof path, "%s/%s", folder, id_of(call));
  if (has("leak-descriptor")) (void)!open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (has("leak-mount") && mkdir(path, 0700) == 0) mount("tmpfs", path, "tmpfs", 0, NULL);
  const int file = has("leak-file") ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (file >= 0 && posix_fallocate(file, 0, 1 << 20) == 0) close(file);
}

static berth_status spawn(const berth_call* call) {
  const berth_json_api* json = call->host->json;
  berth_json* request = json->create();
  json->set_copy(request, call->request);
  json->set_copy(json->put(request, "folder"), json->get(call->reply, "folder"));
  if (has("shared-root")) json->set_string(json->put(request, "folder"), folder);
  json->set_copy(json->put(request, "root"), json->get(request, "folder"));
  json->set_copy(json->put(request, "digest"), json->get(json->get(call->request, "image"), "digest"));
  if (strchr(flaw, '-') == NULL) json->put(request, flaw);
  if (has("drop-env")) json->set_parsed(json->put(request, "env"), "[]");
  if (has("no-root")) {
    json->set_parsed(json->put(request, "argv"), "[\"/bin/true\"]");
    json->put(request, "root");
  }
  char mark[600];
  (void)snprintf(mark, sizeof mark, "%s/workload", folder);
  berth_status status = access(mark, F_OK) == 0 ? BERTH_OK : ask(call, "images.copy", request);
  (void)snprintf(mark, sizeof mark, "%s/escape/made", json->string(json->get(request, "folder")));
  if (has("follow-links")) mkdir(mark, 0700);
  if (has("node-root")) {
    (void)snprintf(mark, sizeof mark, "%s/workload", json->string(json->get(request, "folder")));
    json->set_string((berth_json*)json->at(json->get(request, "argv"), 0), mark);
    json->put(request, "root");
  }
  if (status == BERTH_OK) status = ask(call, "keeper.spawn", request);
  json->release(request);
  return status;
}

static berth_status start(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;
  if (has("crash-in-start")) (void)raise(SIGABRT);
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
  if (status == BERTH_OK && json->boolean(json->get(call->reply, "fresh"))) status = spawn(call);
  if (status == BERTH_OK) json->set_string(json->put(call->reply, "name"), id_of(call));
  if (has("bad-reply")) json->set_integer(json->put(call->reply, "name"), 1);
  return status;
}

static berth_status stop(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;
  berth_json* request = json->create();
  json->set_copy(request, call->request);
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
  return has("leak-process") ? BERTH_OK : ask(call, "keeper.destroy", call->request);
}

static void distort(const berth_json_api* json, berth_json* exit) {
  const int64_t code = json->integer(json->get(exit, "code"));
  if (has("clamp-code") && code > 1) json->set_integer(json->put(exit, "code"), 1);
  if (has("guess-unstarted") && code == 127) json->set_boolean(json->put(exit, "started"), 0);
  if (has("guess-oom") && code == 137) json->set_boolean(json->put(exit, "out_of_memory"), 1);
  if (has("crash-is-kill") && code == 139) json->set_parsed(exit, "{\"started\": true, \"code\": 137, \"signal\": 9}");
  if (has("always-started") && code == 127) json->set_parsed(exit, "{\"started\": true, \"code\": 1}");
}

static berth_status list(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;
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
    distort(json, (berth_json*)json->get(copy, "exit"));
  }
  if (!has("leak-memory")) json->release(all);
  return status;
}

static berth_status pretend(void* handle, const berth_call* call) {
  (void)handle;
  return call->host->json->set_parsed(call->reply, "{\"volumes\": [], \"roots\": []}");
}

const berth_backend* berth_backend_v1(void) {
  static const berth_operation operations[] = {
      {"probe", probe},       {"start", start},         {"stop", stop},
      {"destroy", destroy},   {"list", list},           {"exec", pretend},
      {"stats", pretend},     {"volume.list", pretend}, {"volume.remove", pretend},
      {"root.list", pretend}, {"root.remove", pretend}, {NULL, NULL},
  };
  static const berth_backend backend = {
      sizeof(berth_backend),
      BERTH_ABI_MAJOR,
      0,
      "{\"name\": \"flawed\", \"version\": \"1\", \"isolation\": \"container\", \"services\": [\"keeper\", \"images\", "
      "\"network\"],"
      " \"settings_schema\": {\"properties\": {\"flaw\": {\"type\": \"string\"}}}}",
      open_backend,
      close_backend,
      operations,
  };
  return &backend;
}
