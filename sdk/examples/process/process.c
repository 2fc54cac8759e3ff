/* SPDX-License-Identifier: Apache-2.0 */
/* A whole backend in C. It runs a workload as a plain process, chrooted into a private copy of its image.
 * That confines nothing, so its isolation is "none":
 *
 *   cc -fPIC process.c $(pkg-config --cflags --libs berth-backend) -o libbackend_process.so
 *   berth run --backend process IMAGE COMMAND
 */
#include <berth/backend.h>
#include <unistd.h>

/* Calls a host service. Its reply, or its error message, becomes ours. */
static berth_status ask(const berth_call* call, const char* service, const berth_json* request) {
  return call->host->call(call->host, service, request, call->reply, call);
}

static berth_status probe(void* handle, const berth_call* call) {
  (void)handle;
  /* The features are the optional fields of `start` that we honour. The host refuses work that needs others. */
  const char* ready =
      "{\"ready\": true, \"features\": [\"working_dir\", \"streams\", \"stdin\", \"tty\", \"log_limit\"]}";
  const char* not_root = "{\"ready\": false, \"reason\": \"chroot needs root\", \"remedy\": \"run berthd as root\"}";
  return call->host->json->set_parsed(call->reply, geteuid() == 0 ? ready : not_root);
}

static berth_status start(void* handle, const berth_call* call) {
  (void)handle;
  const berth_json_api* json = call->host->json;

  /* An id runs at most once, so a repeated start succeeds and does nothing. */
  berth_status status = ask(call, "keeper.claim", call->request);
  if (status != BERTH_OK) return status;
  if (!json->boolean(json->get(call->reply, "fresh"))) {
    json->set_copy(json->put(call->reply, "name"), json->get(call->request, "id"));
    return BERTH_OK;
  }

  berth_json* copy = json->create();
  json->set_copy(json->put(copy, "digest"), json->get(json->get(call->request, "image"), "digest"));
  json->set_copy(json->put(copy, "folder"), json->get(call->reply, "folder"));

  /* keeper.spawn takes id, argv, env and our features under the names that `start` gave them. */
  berth_json* spawn = json->create();
  json->set_copy(spawn, call->request);
  json->set_copy(json->put(spawn, "root"), json->get(call->reply, "folder"));

  status = ask(call, "images.copy", copy);
  if (status == BERTH_OK) status = ask(call, "keeper.spawn", spawn);
  json->release(copy);
  json->release(spawn);
  return status;
}

/* The keeper parents the process, writes its log and records its exit, so it can answer the rest. */
static berth_status stop(void* handle, const berth_call* call) {
  (void)handle;
  return ask(call, "keeper.stop", call->request);
}

static berth_status destroy(void* handle, const berth_call* call) {
  (void)handle;
  return ask(call, "keeper.destroy", call->request);
}

static berth_status list(void* handle, const berth_call* call) {
  (void)handle;
  return ask(call, "keeper.list", call->request);
}

const berth_backend* berth_backend_v1(void) {
  static const berth_operation operations[] = {
      {"probe", probe}, {"start", start}, {"stop", stop}, {"destroy", destroy}, {"list", list}, {NULL, NULL},
  };
  static const berth_backend backend = {
      .size = sizeof(berth_backend),
      .abi_major = BERTH_ABI_MAJOR,
      .oldest_host_minor = BERTH_OLDEST_HOST_MINOR,
      .manifest =
          "{\"name\": \"process\", \"version\": \"0.1.0\", \"isolation\": \"none\","
          " \"services\": [\"keeper\", \"images\"]}",
      .operations = operations,
  };
  return &backend;
}
