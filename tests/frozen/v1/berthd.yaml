# Every key of a node's file.
data_dir: data
log_level: debug
labels: {zone: a}
api: {socket: berth.sock, listen: "127.0.0.1:7410", tls: {cert: cert.pem, key: key.pem}}
compute:
  plugin_dirs: [plugins]
  allow: [native, docker, vmm]
  default_backend: native
  require: [memory_bytes]
  subnet: 10.77.0.0/20
  dns: true
  dns_upstream: 127.0.0.1:5300
  allow_compute_exec: true
  capacity: {memory: 8g, cpus: 4}
  backends:
    native: {hosting: daemon, cgroup_parent: berth, default_pids_limit: 100}
    docker: {hosting: process, host: "tcp://127.0.0.1:2376", tls: {ca: a, cert: b, key: c}, local: false, secrets_dir: /dev/shm}
disk: {collect_below: 5%, keep_for: 1h}
images:
  max_layer_size: 64g
  registries: {registry.example: {mirrors: ["https://mirror.example"], ca: berthd.yaml, insecure: false}}
jobs:
  history: 10
  concurrency: 4
  daily_budget: 1
  weekly_budget: 2
  monthly_budget: 3
  scopes: {ci: {concurrency: 2, daily_budget: 100}}
  untrusted: {memory: 1g, cpus: 1, disk: 1g, log_size: 1m, timeout: 1h}
trust:
  signers: [&key AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=]
  rules: [{kind: job, project: shop, tier: paired, isolation: vm, signer: *key}]
cluster: {listen: "127.0.0.1:7420", controllers: [*key], advertise: [native]}
