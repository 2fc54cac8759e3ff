# Every key of a controller's file that a node's lacks.
data_dir: data
peers: [{address: "127.0.0.1:7420", key: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=, tier: trusted}]
agentless: [{id: nas, tier: paired, backend: docker, settings: {host: "tcp://127.0.0.1:2376"}, plugin_dirs: [plugins], allow_compute_exec: true}]
lifecycle: {dead_after: 30s, membership: members}
cluster: {pool: 10.112.0.0/12, node_prefix: 20}
store: {etcd: ["https://127.0.0.1:2379"], prefix: /berth, lease: 10s, tls: {ca: controller.yaml, cert: controller.yaml, key: controller.yaml}}
