// SPDX-License-Identifier: Apache-2.0
#include "core/node/docker_socket_binds.hpp"

#include <poll.h>

#include "core/base/log.hpp"
#include "core/model/protocol/holder.hpp"
#include "core/model/settings/docker_sockets.hpp"
#include "core/network/helper_start.hpp"
#include "support/rooted.hpp"
#include "support/sockets.hpp"
#include "support/users.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

constexpr std::array socket_forms{SocketForm::full, SocketForm::read_only};

/// Generous, since a holder that is given up on takes the sockets of running containers with it.
constexpr auto holder_patience = 20s;

/// As real_path(), but there need be nothing at the end of the last link.
std::string end_of_links(std::string path) {
  constexpr int most_links = 8;
  for (int followed = 0; followed < most_links; ++followed) {
    const std::string folder = real_path(parent_of(path)).value_or(parent_of(path));
    path = '/' + clean_path(cat(folder, '/', base_name(path)));
    const auto target = read_link(AT_FDCWD, path);
    if (!target) break;
    path = target->starts_with('/') ? *target : cat(folder, '/', *target);
  }
  return path;
}

std::optional<SocketForm> form_at(const std::string& place, const std::string& full_socket) {
  if (full_socket.empty()) return std::nullopt;
  if (place == end_of_links(full_socket)) return SocketForm::full;
  if (place == end_of_links(read_only_form_of(full_socket))) return SocketForm::read_only;
  return std::nullopt;
}

/// A folder there is what a bind of a missing socket leaves behind.
bool is_vacant(const std::string& place) {
  struct stat status {};
  return ::stat(place.c_str(), &status) != 0 || S_ISDIR(status.st_mode);
}

/// With the owner and the mode that programs in a container expect. Its folder keeps the node's other users out.
Result<Fd> listen_for_containers(const std::string& path, SocketForm form) {
  BERTH_TRY(remove_tree(path));
  Fd listener = BERTH_TRY(listen_unix(path, 0600));
  const Fd root = BERTH_TRY(open_file("/", O_PATH | O_DIRECTORY));
  const auto docker = resolve_user_in(root.get(), "0:docker");
  const bool full = form == SocketForm::full;
  if ((full && docker && ::chown(path.c_str(), docker->uid, docker->gid) != 0) ||
      ::chmod(path.c_str(), full ? 0660 : 0666) != 0)
    return cannot("set the permissions of ", path);
  return listener;
}

}  // namespace

std::optional<SocketForm> socket_form_for(const std::string& source, const NodeConfig& config) {
  const std::string path = '/' + clean_path(source);
  const std::string own = docker_socket_of(config);
  // No other source is looked at, since its file system may hang.
  if (!path.ends_with(".sock") && (own.empty() || base_name(path) != base_name(own))) return std::nullopt;
  const std::string place = end_of_links(path);
  if (const auto form = form_at(place, own)) return form;
  if (!is_vacant(place)) return std::nullopt;
  // A Compose file names the default places, wherever this node has its sockets.
  NodeConfig by_default;
  for (const std::string& socket : Strings{by_default.socket, config.socket}) {
    by_default.socket = socket;
    if (const auto form = form_at(place, docker_socket_of(by_default))) return form;
  }
  return is_dockers_usual_socket(path) || is_dockers_usual_socket(place) ? std::optional(SocketForm::full)
                                                                         : std::nullopt;
}

DockerSocketBinds::DockerSocketBinds(EventLoop& loop, const NodeConfig& config, const std::string& helper_dir)
    : loop_(loop), config_(config), program_(helper_dir + "/berth-holder"), folder_(config.data_dir + "/docker-api") {}

std::string DockerSocketBinds::path_of(SocketForm form) const {
  const std::string full = folder_ + "/docker.sock";
  return form == SocketForm::full ? full : read_only_form_of(full);
}

void DockerSocketBinds::serve_with(Serve serve) {
  if (docker_socket_of(config_).empty()) return end();
  serve_ = std::move(serve);
  if (!exists(folder_)) return;
  auto held = connect();
  const auto served = held ? serve_held(held.take()) : held.error();
  if (served) return;
  log::warning("any running container that binds Docker's socket must be restarted to use it again: berth-holder: ",
               served.error().message);
  end();
}

Result<> DockerSocketBinds::check(const BackendStatus& backend) const {
  if (!serve_) return invalid("this node does not serve Docker's API; see api.docker_socket");
  // Without that feature a read-only bind may be a copy, and a socket means nothing to another kernel.
  if (!contains(backend.features, "binds") || backend.isolation > Isolation::container)
    return invalid("backend ", backend.name, " cannot pass a socket of the node's to its workloads");
  return {};
}

Result<> DockerSocketBinds::redirect(Sandbox& sandbox, const BackendStatus& backend, bool trial) {
  for (const auto list : {&Sandbox::read_only_binds, &Sandbox::binds}) {
    for (Bind bind : std::exchange(sandbox.*list, {})) {
      const auto form = socket_form_for(bind.source, config_);
      if (form) {
        BERTH_TRY(check(backend).within("cannot bind ", bind.source));
        if (!trial) BERTH_TRY(open().within("cannot bind ", bind.source));
        // A backend's preflight wants a source that exists.
        bind = {trial ? "/dev/null" : path_of(*form), bind.target};
      }
      // Or one viewer could change the mode of the socket that all of them share.
      (form == SocketForm::read_only ? sandbox.read_only_binds : sandbox.*list).push_back(std::move(bind));
    }
  }
  return {};
}

Result<> DockerSocketBinds::open() {
  if (!sockets_.empty()) return {};
  BERTH_TRY(make_folders(folder_, 0700));
  std::vector<SharedFd> sockets;
  for (const SocketForm form : socket_forms)
    sockets.emplace_back(BERTH_TRY(listen_for_containers(path_of(form), form)));
  BERTH_TRY(start_holder(sockets));
  return serve_held(std::move(sockets));
}

Result<> DockerSocketBinds::serve_held(std::vector<SharedFd> sockets) {
  if (sockets.size() < socket_forms.size()) return fail(Status::failed, "a socket is missing");
  Fd full = BERTH_TRY(Fd::duplicate(sockets[0].get()));
  Fd read_only = BERTH_TRY(Fd::duplicate(sockets[1].get()));
  serve_(std::move(full), SocketForm::full);
  serve_(std::move(read_only), SocketForm::read_only);
  sockets_ = std::move(sockets);
  return {};
}

Result<std::vector<SharedFd>> DockerSocketBinds::connect() {
  const SharedFd connection = BERTH_TRY(connect_unix(folder_ + "/socket"));
  auto greeting = BERTH_TRY(receive_as<holder::Greeting>(connection.get(), Deadline::in(holder_patience)));
  holder_ = connection;
  // It sends nothing more, so this is its end.
  loop_.while_readable(connection, [this, connection] {
    if (connection.get() == holder_.get() && !sockets_.empty())
      retry_ = loop_.after(10ms, [this] { replace_holder(); });
    return false;
  });
  return std::move(greeting.sockets);
}

Result<> DockerSocketBinds::start_holder(const std::vector<SharedFd>& sockets) {
  std::vector<int> descriptors;
  for (const SharedFd& socket : sockets) descriptors.push_back(socket.get());
  BERTH_TRY(network::start_helper(loop_, {program_}, folder_, descriptors));
  BERTH_TRY(connect().within("berth-holder did not start"));
  return {};
}

void DockerSocketBinds::replace_holder() {
  log::warning("berth-holder has gone; starting another");
  const auto started = start_holder(sockets_);
  if (started) return;
  log::error(started.error().message);
  retry_ = loop_.after(2s, [this] { replace_holder(); });
}

void DockerSocketBinds::end() {
  if (!exists(folder_)) return;
  if (!holder_) (void)connect();
  if (holder_ && send_as(holder_.get(), holder::Order{.quit = true}, Deadline::in(1s)))
    (void)Deadline::in(1s).wait(holder_.get(), POLLRDHUP);
  holder_ = {};
  sockets_.clear();
  (void)remove_tree(folder_);
}

}  // namespace berth::node
