// SPDX-License-Identifier: Apache-2.0
#include <csignal>

#include "core/api/http/server.hpp"
#include "core/api/v1/routes.hpp"
#include "core/base/log.hpp"
#include "core/base/service_unit.hpp"
#include "core/config/daemon/controller_file.hpp"
#include "core/controller/engine/controller_engine.hpp"
#include "core/controller/ha/controller_peers.hpp"
#include "core/store/data_folder.hpp"
#include "core/store/sqlite/database.hpp"
#include "hosts/controller/commands.hpp"
#include "hosts/daemon/served_node.hpp"

namespace berth {
namespace {

/// On SQLite it leads from the start. On etcd it stands by until it is elected, and once deposed starts afresh, since
/// nothing that it has in memory can be believed any longer.
class ControllerProcess {
 public:
  ControllerProcess(std::string path, ControllerConfig config, node::NodeProcess process)
      : path_(std::move(path)), config_(std::move(config)), process_(std::move(process)), etcd_(config_.etcd) {}

  Result<> run() {
    for (const int signal : {SIGTERM, SIGINT}) loop_.on_signal(signal, [this] { loop_.stop(); });
    loop_.on_signal(SIGHUP, [this] {
      const auto reloaded = reload();
      reloaded ? log::info("reloaded peers and trust") : log::error("nothing was reloaded: ", reloaded.error().message);
    });
    lock_ = BERTH_TRY(store::lock_data_dir(config_.data_dir, program_name));
    if (config_.etcd.endpoints.empty()) {
      store_ = BERTH_TRY(store::open_database(database_of(config_), store::KeyFile(config_)));
    } else if (exists(database_of(config_))) {
      return invalid("the store is etcd, and ", database_of(config_),
                     " would be left behind; move its state with --backup and --restore, or delete it");
    }
    identity_ = BERTH_TRY(trust::Identity::of_daemon(config_.data_dir));
    if (const auto hidden = encrypt_left_database(config_); !hidden) log::warning(hidden.error().message);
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
        log::warning("anyone on the way to ", endpoint, " can delete or roll back the state; use https");
    }
    images::Content content = BERTH_TRY(images::Content::open(config_.data_dir + "/images", images::Keep::blobs_only));
    peers_.emplace(config_, *identity_, std::move(content), BERTH_TRY(KeyedTls::create(identity_->pem())));
    BERTH_TRY(peers_->listen(loop_));
    const auto elected = [this](const store::LeaderLease& leader_lease) {
      loop_.post([this, leader_lease] {
        outcome_ = take_over(leader_lease);
        if (!outcome_ && outcome_.error().status == Status::unavailable) depose(outcome_.error().message);
        if (!outcome_) loop_.stop();
      });
    };
    const auto deposed = [this](const std::string& why) { loop_.post([this, why] { depose(why); }); };
    const store::ElectionMember member{identity_->key(), config_.cluster.listen ? config_.cluster.listen->text() : ""};
    peers_->follow(election_.emplace(
        etcd_, member,
        store::Election::Handlers{elected, deposed, [](const std::string& news) { log::warning(news); }}));
    return {};
  }

  Result<> take_over(const store::LeaderLease& leader_lease) {
    const auto key = peers_->agree_on_key(BERTH_TRY(store::key_id_of_etcd_store(etcd_)));
    // The same thing would most likely go wrong again at once.
    if (!key && key.error().status == Status::unavailable) std::this_thread::sleep_for(std::chrono::seconds(1));
    if (!key) return key.error();
    store_ = store::make_encrypting_store(
        BERTH_TRY(store::open_etcd_store(etcd_, leader_lease, store::migrations_under(*key))), *key);
    BERTH_TRY(lead());
    peers_->lead(controller_->images(), *store_, [this](Connection& client, bool remote) {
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
    // While etcd answers, it is the judge. One that is cut off from it would otherwise go on showing what is long past.
    const auto outranked = [this] {
      if (election_ && election_->view().outage && !deposed_) depose("a node has heard from a later leader");
    };
    controller::Leadership leadership{*identity_, *store_, outranked};
    if (peers_) leadership.share_segment = std::bind_front(&controller::ControllerPeers::share_segment, &*peers_);
    // A standby may have been told of changes to its file.
    controller_.emplace(latest_.value_or(config_), std::move(leadership), loop_);
    BERTH_TRY(controller_->start(std::bind_front(&ControllerProcess::embed, this)));
    engine_ = controller::make_controller_engine(*controller_);
    return engine_->load();
  }

  Result<rpc::EmbeddedNode*> embed(NodeConfig config, const rpc::SharedServices& shared) {
    ServedNode& node = embedded_.emplace_back(std::move(config), loop_);
    const auto started = node.start(process_, shared);
    if (!started) node.close();
    BERTH_TRY(started);
    return &node;
  }

  Result<> reload() {
    const ControllerConfig fresh = BERTH_TRY(config::load_controller_config(path_));
    latest_ = config_;
    std::tie(latest_->peers, latest_->trust) = std::tie(fresh.peers, fresh.trust);
    return controller_ ? controller_->reload(*latest_) : Result<>();
  }

  bool serve_here(Connection& client, bool remote) {
    return api::serve_request(client, *engine_, api::all_routes(), api::by_token(engine_->tokens, remote));
  }

  bool serve(Connection& client, bool remote) {
    const auto forwarded = peers_ ? peers_->forward(client, remote) : false;
    if (!forwarded)
      api::refuse_request(client, remote ? fail(Status::unavailable, "there is no leader, or etcd has lost its quorum")
                                         : forwarded.error());
    return forwarded && !*forwarded && serve_here(client, remote);
  }

  const std::string path_;
  const ControllerConfig config_;
  std::optional<ControllerConfig> latest_;
  const node::NodeProcess process_;
  EventLoop loop_;
  Fd lock_;
  std::optional<trust::Identity> identity_;
  store::Etcd etcd_;
  std::optional<controller::ControllerPeers> peers_;
  std::optional<store::Election> election_;
  std::unique_ptr<store::Store> store_;

  std::optional<controller::Controller> controller_;
  std::list<ServedNode> embedded_;
  std::unique_ptr<engine::Engine> engine_;
  api::Server server_;
  Result<> outcome_;
  bool deposed_ = false;
};

}  // namespace

Result<> run_controller(const std::string& path, const node::NodeProcess& process) {
  const ControllerConfig config = BERTH_TRY(config::load_controller_config(path));
  log::set_level(config.log_level);
  ControllerProcess running(path, config, process);
  run_and_exit(program_name, [&running] { return running.run(); });
}

}  // namespace berth
