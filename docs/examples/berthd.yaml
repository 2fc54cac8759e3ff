# A berth node. A line that begins with one # and no space is a setting, shown with its default or an example.
# The manual lists every key in reference/berthd-yaml.md.
# After a change, run `berthd --check` and restart berthd, which stops no workload.

# All that the node stores: its state, images, logs and volumes.
#data_dir: /var/lib/berth
#log_level: info

# The key that encrypts the stored secrets. It is made on first use.
#store_key_file: /var/lib/berth/store.key

# For placement in a cluster.
#labels: {zone: a}

#api:
#  # Whoever can use the socket is in effect root.
#  socket: /run/berth/berth.sock
#  # Docker's API, for Docker's tools. It is as powerful as the first, and false turns it off.
#  docker_socket: /run/berth/docker.sock
#  # Also answer over TLS, to those who hold a token from `berth token create`.
#  listen: 192.0.2.5:7410
#  tls: {cert: /etc/berth/cert.pem, key: /etc/berth/key.pem}

# Without this section the node runs nothing.
compute:
  # Unset, exec and attach work only at the node's own sockets. true allows tokens and controllers too, and false nobody.
  #allow_compute_exec: true
  # Folders to search for backends, besides the one that packages install into.
  #plugin_dirs: [/opt/backends]
  # By default every backend that loads is allowed, and work that names none goes to the best that fits.
  #allow: [native, docker]
  #default_backend: native
  # Features that every allowed backend must have.
  #require: [memory_bytes, network_none]
  # Instances' addresses. `berth doctor` says if they clash with the machine's.
  #subnet: 10.77.0.0/20
  #subnet6: fd00:77::/64
  # Their MTU, in place of the default route's.
  #mtu: 1400
  # Services find each other by name. Other names go to the servers in resolv.conf, or to this one.
  #dns: true
  #dns_upstream: 192.0.2.53:53
  # What work may reserve. By default, all that the machine has.
  #capacity: {memory: 8g, cpus: 4}
  # Each backend's own settings. With `hosting: process`, its crash cannot take berthd down.
  #backends:
  #  docker: {host: "unix:///var/run/docker.sock", hosting: process}
  #  gvisor: {library: oci, runtime: runsc}
  #  vmm: {kernel: /boot/vmlinuz}

#images:
#  registries:
#    registry.example: {mirrors: ["https://mirror.example"]}
#  max_layer_size: 64g

#build: {cache_size: 10g}

# With less than this free, a size or a percentage, pulled images and old jobs are removed once unused for this long.
#disk: {collect_below: 5%, keep_for: 1h}

#jobs:
#  # How many ended jobs to keep, with their logs.
#  history: 1000
#  scopes: {ci: {concurrency: 2, daily_budget: 100}}

# With signers, only images that one of them has signed may run. guides/trust.md explains rules.
#trust: {signers: [], rules: []}

# To join a cluster, list the key that `berth-controller --identity` prints.
#cluster:
#  listen: 192.0.2.5:7420
#  controllers: [CONTROLLER_KEY]
