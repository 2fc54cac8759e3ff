# A node with every default. The keys are listed in docs/node.md.
data_dir: /var/lib/berth
api:
  socket: /run/berth/berth.sock
compute: {}
