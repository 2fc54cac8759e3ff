# /etc/berth/controller.yaml. docs/cluster.md explains every key.
# Each node's key is what `berthd --identity` prints there.
peers: []
#  - {address: 192.0.2.5:7420, key: NODE_KEY, tier: trusted}
lifecycle:
  dead_after: 30s
