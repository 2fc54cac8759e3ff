# A berth controller. A line that begins with one # and no space is a setting, shown with its default or an example.
# The manual lists every key in reference/controller-yaml.md. After a change, run `berth-controller --check`.

#data_dir: /var/lib/berth-controller
#log_level: info

# api, images, disk, jobs and trust are as in the node's file.
#api:
#  socket: /run/berth/controller.sock

# The nodes. Each key is what `berthd --identity` prints there.
peers:
#  - {address: 192.0.2.5:7420, key: NODE_KEY, tier: trusted}

# Machines with no berthd, driven through a backend that is installed here.
#agentless:
#  - {id: nas, tier: paired, backend: docker, settings: {host: "tcp://192.0.2.7:2376"}}

# How long a node may be silent before its services move.
#lifecycle:
#  dead_after: 30s

# How many audit entries stay in the store, and how large their archive in data_dir may grow.
#audit:
#  keep: 10000
#  archive_size: 1g

# Where nodes' subnets come from.
#cluster:
#  pool: 10.112.0.0/12
#  node_prefix: 20

# For standby controllers, as guides/failover.md describes. By default the state is in SQLite, in data_dir.
#store:
#  etcd: ["https://192.0.2.9:2379"]
