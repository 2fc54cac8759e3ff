// Prints the schema of each record that berth stores, and of each message between its programs or with a client.
#include "core/api/tokens.hpp"
#include "core/backends/runner_protocol.hpp"
#include "core/cluster/epoch.hpp"
#include "core/cluster/protocol.hpp"
#include "core/cluster/records.hpp"
#include "core/images/images.hpp"
#include "core/keeper/protocol.hpp"
#include "core/model/requests.hpp"
#include "core/model/scopes.hpp"
#include "core/node/job_keys.hpp"
#include "core/node/revision.hpp"
#include "core/node/volumes.hpp"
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
      {"record audit", schema_of<ChainLink>()},
      {"record audit entry", schema_of<AuditEntry>()},
      {"record container", schema_of<ContainerRecord>()},
      {"record epoch", schema_of<Epoch>()},
      {"record image", schema_of<ImageRecord>()},
      {"record instance", schema_of<InstanceRecord>()},
      {"record job", schema_of<Job>()},
      {"record job key", schema_of<JobKey>()},
      {"record ledger", schema_of<Ledger>()},
      {"record mesh view", schema_of<MeshView>()},
      {"record pending job", schema_of<PendingJob>()},
      {"record placement", schema_of<Placement>()},
      {"record replica", schema_of<ReplicaRecord>()},
      {"record retired subnet", schema_of<RetiredSubnet>()},
      {"record service", schema_of<ServiceRecord>()},
      {"record target", schema_of<Target>()},
      {"node envelope", schema_of<Envelope>()},
      {"node receipt", schema_of<Receipt>()},
      {"node describe", schema_of<DescribeRequest>()},
      {"node description", schema_of<Description>()},
      {"node place.many", schema_of<PlaceManyRequest>()},
      {"node place.many reply", schema_of<PlaceManyReply>()},
      {"node adopt", schema_of<AdoptRequest>()},
      {"node direct", schema_of<DirectRequest>()},
      {"node revoke", schema_of<RevokeRequest>()},
      {"node admin", schema_of<AdminRequest>()},
      {"node tunnel", schema_of<TunnelRequest>()},
      {"keeper order", schema_of<KeeperOrder>()},
      {"keeper status", schema_of<KeeperStatus>()},
      {"keeper command", schema_of<KeeperCommand>()},
      {"resolver greeting", schema_of<ResolverGreeting>()},
      {"resolver table", schema_of<NameTable>()},
      {"runner greeting", schema_of<RunnerGreeting>()},
      {"docker init hello", schema_of<docker::Hello>()},
      {"docker init go", schema_of<docker::Go>()},
      {"guest message", schema_of<vmm::Message>()},
      {"api backend", schema_of<BackendStatus>()},
      {"api project", schema_of<ProjectSpec>()},
      {"api report", schema_of<DeploymentReport>()},
      {"api service", schema_of<ServiceStatus>()},
      {"api volume", schema_of<VolumeStatus>()},
      {"api token", schema_of<Token>()},
      {"api pull", schema_of<PullRequest>()},
      {"api sign", schema_of<SignRequest>()},
      {"api exec", schema_of<ServiceExec>()},
      {"api restart", schema_of<RestartRequest>()},
      {"api abort", schema_of<AbortRequest>()},
  });
  return write_all(STDOUT_FILENO, schemas.text()) ? 0 : 1;
}
