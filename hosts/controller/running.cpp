#include <csignal>

#include "core/api/controller/controller_daemon.hpp"
#include "core/api/routes.hpp"
#include "core/cluster/fellowship.hpp"
#include "core/config/controller_file.hpp"
#include "core/log/log.hpp"
#include "core/node/data_folder.hpp"
#include "core/store/sqlite_store.hpp"
#include "hosts/controller/commands.hpp"
#include "hosts/daemon/memory.hpp"
#include "support/service_unit.hpp"

namespace berth {
namespace {

/// On SQLite it leads from the start. On etcd it stands by until it is elected, and once deposed starts afresh, since
/// nothing that it has in memory can be believed any longer.
class ControllerProcess {
 public:
  ControllerProcess(std::string path, ControllerConfig config, NodeProcess process)
      : path_(std::move(path)), config_(std::move(config)), process_(std::move(process)), etcd_(config_.etcd) {}

  Result<> run() {
    for (const int signal : {SIGTERM, SIGINT}) loop_.on_signal(signal, [this] { loop_.stop(); });
    loop_.on_signal(SIGHUP, [this] {
      const auto reloaded = reload();
      reloaded ? log::info("reloaded peers and trust") : log::error("nothing was reloaded: ", reloaded.error().message);
    });
    lock_ = BERTH_TRY(lock_data_dir(config_.data_dir, program_name));
    if (config_.etcd.endpoints.empty()) {
      store_ = BERTH_TRY(open_sqlite_store(database_of(config_)));
    } else if (exists(database_of(config_))) {
      return invalid("the store is etcd, and ", database_of(config_),
                     " would be left behind; move its state with --backup and --restore, or delete it");
    }
    identity_ = BERTH_TRY(Identity::of_daemon(config_.data_dir));
    if (store_) BERTH_TRY(lead());
    BERTH_TRY(server_.listen(config_));
    if (!store_) outcome_ = stand_by();
    server_.serve(loop_, std::bind_front(&ControllerProcess::serve, this));
    if (outcome_) {
      log::info(program_name, " " BERTH_VERSION " is listening on ", config_.socket);
      keep_memory_small(loop_);
      notify_service_manager("READY=1");
      loop_.run();
    }
    if (controller_ && outcome_) controller_->close();
    if (election_) election_->resign();
    if (deposed_) return start_afresh();
    server_.remove_socket();
    return outcome_;
  }

 private:
  Result<> stand_by() {
    for (const std::string& endpoint : config_.etcd.endpoints) {
      if (const auto url = Url::parse(endpoint); !url->secure && !url->is_loopback())
        log::warning("secrets travel to ", endpoint, " in the clear; use https");
    }
    Content content = BERTH_TRY(Content::open(config_.data_dir + "/images", Keep::blobs_only));
    fellowship_.emplace(config_, *identity_, std::move(content), BERTH_TRY(KeyedTls::create(identity_->pem())));
    BERTH_TRY(fellowship_->listen(loop_));
    const auto elected = [this](const Tenure& tenure) {
      loop_.post([this, tenure] {
        outcome_ = take_over(tenure);
        if (!outcome_ && outcome_.error().status == Status::unavailable) depose(outcome_.error().message);
        if (!outcome_) loop_.stop();
      });
    };
    const auto deposed = [this](const std::string& why) { loop_.post([this, why] { depose(why); }); };
    const Seat seat{identity_->key(), config_.cluster.listen ? config_.cluster.listen->text() : ""};
    fellowship_->follow(election_.emplace(
        etcd_, seat, Election::Handlers{elected, deposed, [](const std::string& news) { log::warning(news); }}));
    return {};
  }

  Result<> take_over(const Tenure& tenure) {
    store_ = BERTH_TRY(open_etcd_store(etcd_, tenure));
    BERTH_TRY(lead());
    fellowship_->lead(controller_->images(), [this](Connection& client, bool remote) {
      while (serve_here(client, remote)) continue;
    });
    log::info("this controller leads");
    return {};
  }

  void depose(const std::string& why) {
    log::warning("this controller no longer leads, since ", why);
    deposed_ = true;
    loop_.stop();
  }

  Result<> lead() {
    BERTH_TRY(tokens_.emplace(*store_).load());
    // While etcd answers, it is the judge. One that is cut off from it would otherwise go on showing what is long past.
    const auto outranked = [this] {
      if (election_ && election_->view().outage && !deposed_) depose("a node has heard from a later leader");
    };
    // A standby may have been told of changes to its file.
    BERTH_TRY(
        controller_.emplace(latest_.value_or(config_), Mandate{*identity_, *store_, outranked}, loop_).start(process_));
    routes_ = daemon_routes(daemon_.emplace(*controller_), *tokens_, &*controller_);
    return {};
  }

  Result<> reload() {
    const ControllerConfig fresh = BERTH_TRY(load_controller_config(path_));
    latest_ = config_;
    std::tie(latest_->peers, latest_->trust) = std::tie(fresh.peers, fresh.trust);
    return controller_ ? controller_->reload(*latest_) : Result<>();
  }

  bool serve_here(Connection& client, bool remote) {
    return serve_request(client, routes_, by_token(*tokens_, remote));
  }

  bool serve(Connection& client, bool remote) {
    const auto forwarded = fellowship_ ? fellowship_->forward(client, remote) : false;
    if (!forwarded)
      refuse_request(client, remote ? fail(Status::unavailable, "there is no leader, or etcd has lost its quorum")
                                    : forwarded.error());
    return forwarded && !*forwarded && serve_here(client, remote);
  }

  const std::string path_;
  const ControllerConfig config_;
  std::optional<ControllerConfig> latest_;
  const NodeProcess process_;
  EventLoop loop_;
  Fd lock_;
  std::optional<Identity> identity_;
  Etcd etcd_;
  std::optional<Fellowship> fellowship_;
  std::optional<Election> election_;
  std::unique_ptr<Store> store_;
  std::optional<Tokens> tokens_;
  std::optional<Controller> controller_;
  std::optional<ControllerDaemon> daemon_;
  HttpRoutes routes_;
  Server server_;
  Result<> outcome_;
  bool deposed_ = false;
};

}  // namespace

Result<> run_controller(const std::string& path, const NodeProcess& process) {
  const ControllerConfig config = BERTH_TRY(load_controller_config(path));
  log::set_level(config.log_level);
  // Never destroyed: the threads of clients and calls use it until the process ends.
  static auto& running = *new ControllerProcess(path, config, process);
  return running.run();
}

}  // namespace berth
