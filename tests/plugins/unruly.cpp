// SPDX-License-Identifier: Apache-2.0
// A backend with a bug, written straight on the C ABI so that nothing catches it. It runs the machine's own programs.
//
// A test renames it, by overwriting the manifest in a copy, to FAULT-OPERATION, such as hang-start. That operation then
// misbehaves while the file `armed` is beside the library.
#include <berth/backend.h>
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

struct Opened {
  std::string fault;
  std::string operation;
  std::string armed;
};

int recurse(int depth) {
  std::array<volatile int, 256> frame{};
  frame[0] = depth;
  return frame[0] < 0 ? 0 : recurse(depth + 1) + frame[1];
}

/// Returns whether it has answered.
bool misbehave(const Opened& opened, const std::string& operation, const berth_call* call) {
  if (opened.operation != operation || ::access(opened.armed.c_str(), F_OK) != 0) return false;
  const std::string& fault = opened.fault;
  if (fault == "crash") (void)std::raise(SIGSEGV);
  if (fault == "overflow") recurse(0);
  if (fault == "thread") std::thread([] { std::abort(); }).join();
  if (fault == "throw") throw std::runtime_error("out of order");
  if (fault == "exit") std::exit(0);
  while (fault == "hang") ::pause();
  for (int second = 0; fault == "slow" && second < 3; ++second) {
    ::sleep(1);
    berth_json* line = call->host->json->create();
    call->host->json->set_parsed(line, R"({"level": "debug", "message": "still at it"})");
    call->host->call(call->host, "log", line, nullptr, call);
    call->host->json->release(line);
  }
  if (fault == "slow") return false;
  call->host->json->set_parsed(call->reply, "[7]");
  return true;
}

berth_status reply(const berth_call* call, const char* text) { return call->host->json->set_parsed(call->reply, text); }

berth_status pass_on(const berth_call* call, const char* service) {
  return call->host->call(call->host, service, call->request, call->reply, call);
}

/// Zeros are an empty tar, and the record that ends a log.
berth_status write_zeros(const berth_call* call, const char* field, size_t size) {
  const int output = call->host->json->descriptor(call->host->json->get(call->request, field));
  return ::write(output, std::string(size, '\0').data(), size) > 0 ? BERTH_OK : BERTH_FAILED;
}

berth_status open(void** handle, const berth_call* call) {
  const std::string name = call->host->json->string(call->host->json->get(call->request, "name"));
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&reply), &library);
  const std::string path = library.dli_fname;
  const Opened opened{name.substr(0, name.find('-')), name.substr(name.find('-') + 1),
                      path.substr(0, path.rfind('/')) + "/armed"};
  if (misbehave(opened, "open", call)) return -1;
  *handle = new Opened(opened);
  return BERTH_OK;
}

berth_status answer(const std::string& operation, const berth_call* call) {
  if (operation == "probe")
    return reply(call, R"({"ready": true, "features": ["streams", "volumes", "lasting_root"]})");
  if (operation == "stats") return reply(call, R"({"memory_bytes": 1, "cpu_ns": 1, "pids": 1})");
  if (operation == "volumes") return reply(call, R"({"volumes": [{"project": "default", "name": "data"}]})");
  if (operation == "roots") return reply(call, R"({"roots": []})");
  if (operation == "pause" || operation == "unpause") return reply(call, R"({"was_paused": true})");
  if (operation == "export") return write_zeros(call, "tar", 4 << 20);
  if (operation == "logs") return write_zeros(call, "records", sizeof(berth_log_record));
  if (operation == "prepare") return reply(call, R"({"digest": "sha256:0"})");
  if (operation == "preflight" || operation == "remove" || operation == "import" || operation == "unroot")
    return BERTH_OK;
  if (operation != "start") return pass_on(call, ("keeper." + operation).c_str());
  const berth_status claimed = pass_on(call, "keeper.claim");
  if (claimed != BERTH_OK) return claimed;
  const bool fresh = call->host->json->boolean(call->host->json->get(call->reply, "fresh")) != 0;
  return fresh ? pass_on(call, "keeper.spawn") : reply(call, R"({"name": "again"})");
}

#define OPERATION(name, short_name)                                                                            \
  berth_operation {                                                                                            \
    name, [](void* handle, const berth_call* call) -> berth_status {                                           \
      return misbehave(*static_cast<Opened*>(handle), short_name, call) ? BERTH_OK : answer(short_name, call); \
    }                                                                                                          \
  }

constexpr std::array operations{OPERATION("probe", "probe"),
                                OPERATION("preflight", "preflight"),
                                OPERATION("start", "start"),
                                OPERATION("stop", "stop"),
                                OPERATION("destroy", "destroy"),
                                OPERATION("list", "list"),
                                OPERATION("exec", "exec"),
                                OPERATION("attach", "attach"),
                                OPERATION("stats", "stats"),
                                OPERATION("volume.list", "volumes"),
                                OPERATION("volume.remove", "remove"),
                                OPERATION("volume.import", "import"),
                                OPERATION("volume.export", "export"),
                                OPERATION("pause", "pause"),
                                OPERATION("unpause", "unpause"),
                                OPERATION("root.list", "roots"),
                                OPERATION("root.remove", "unroot")};

const char* volatile const manifest = R"({"services": ["keeper"], "isolation": "none", "name": "unruly", "version": "1"}
                                                                                                                  )";

}  // namespace

const berth_backend* berth_backend_v1() {
  // These two change how the host treats a backend, so only one that is to fail in them has them.
  static const auto offered = [] {
    std::vector<berth_operation> all(operations.begin(), operations.end());
    for (const berth_operation& extra : {OPERATION("logs", "logs"), OPERATION("prepare", "prepare")}) {
      if (std::strstr(manifest, extra.name) != nullptr) all.push_back(extra);
    }
    all.emplace_back();
    return all;
  }();
  static const berth_backend backend{
      sizeof backend, BERTH_ABI_MAJOR, 0, manifest, open, [](void* handle) { delete static_cast<Opened*>(handle); },
      offered.data()};
  return &backend;
}
