// SPDX-License-Identifier: Apache-2.0
// Prints the schema of each record that berth stores, and of each message between its programs or with a client.
#include "core/backends/runner.hpp"
#include "core/controller/ha/epoch.hpp"
#include "core/engine/tokens.hpp"
#include "core/images/images.hpp"
#include "core/keeper/protocol.hpp"
#include "core/model/cluster.hpp"
#include "core/model/protocol/requests.hpp"
#include "core/node/volumes.hpp"
#include "core/policy/jobs/scopes.hpp"
#include "core/policy/services/apply.hpp"
#include "core/rpc/protocol.hpp"
#include "core/trust/envelope.hpp"
#include "plugins/docker/init/protocol.hpp"
#include "plugins/vmm/channel/protocol.hpp"
#include "support/files.hpp"
#include "tools/schema_of.hpp"

int main() {
  using namespace berth;
  const Json schemas = Json::object({
      {"record address", schema_of<AddressRecord>()},
      {"record assignment", schema_of<Assignment>()},
      {"record audit", schema_of<trust::ChainLink>()},
      {"record audit entry", schema_of<trust::AuditEntry>()},
      {"record container", schema_of<ContainerRecord>()},
      {"record epoch", schema_of<controller::Epoch>()},
      {"record image", schema_of<images::ImageRecord>()},
      {"record instance", schema_of<InstanceRecord>()},
      {"record job", schema_of<Job>()},
      {"record job key", schema_of<JobKey>()},
      {"record ledger", schema_of<Ledger>()},
      {"record mesh view", schema_of<dns::MeshView>()},
      {"record pending job", schema_of<PendingJob>()},
      {"record placement", schema_of<Placement>()},
      {"record replica", schema_of<ReplicaRecord>()},
      {"record retired subnet", schema_of<RetiredSubnet>()},
      {"record service", schema_of<ServiceRecord>()},
      {"record target", schema_of<NodeRecord>()},
      {"node envelope", schema_of<trust::Envelope>()},
      {"node receipt", schema_of<trust::Receipt>()},
      {"node describe", schema_of<rpc::DescribeRequest>()},
      {"node description", schema_of<rpc::Description>()},
      {"node place.many", schema_of<rpc::PlaceManyRequest>()},
      {"node place.many reply", schema_of<rpc::PlaceManyReply>()},
      {"node adopt", schema_of<rpc::AdoptRequest>()},
      {"node direct", schema_of<rpc::DirectRequest>()},
      {"node revoke", schema_of<rpc::RevokeRequest>()},
      {"node admin", schema_of<rpc::AdminRequest>()},
      {"node tunnel", schema_of<rpc::TunnelRequest>()},
      {"keeper order", schema_of<keeper::KeeperOrder>()},
      {"keeper status", schema_of<keeper::KeeperStatus>()},
      {"keeper command", schema_of<keeper::KeeperCommand>()},
      {"resolver greeting", schema_of<dns::ResolverGreeting>()},
      {"resolver table", schema_of<dns::NameTable>()},
      {"runner greeting", schema_of<backends::RunnerGreeting>()},
      {"docker init hello", schema_of<docker::Hello>()},
      {"docker init go", schema_of<docker::Go>()},
      {"guest message", schema_of<vmm::Message>()},
      {"api backend", schema_of<BackendStatus>()},
      {"api project", schema_of<ProjectSpec>()},
      {"api report", schema_of<policy::DeploymentReport>()},
      {"api service", schema_of<ServiceStatus>()},
      {"api volume", schema_of<VolumeStatus>()},
      {"api token", schema_of<engine::Token>()},
      {"api pull", schema_of<PullRequest>()},
      {"api sign", schema_of<SignRequest>()},
      {"api exec", schema_of<ServiceExec>()},
      {"api restart", schema_of<RestartRequest>()},
      {"api abort", schema_of<AbortRequest>()},
  });
  return write_all(STDOUT_FILENO, schemas.text()) ? 0 : 1;
}
