# Every form of every key that berth runs, and some that it only reads.
version: "3.9"
name: ignored-for-the-flag
x-defaults: &defaults
  restart: no
  labels: [a=1, bare]
services:
  short:
    <<: *defaults
    image: "app:${TAG:-latest}"
    pull_policy: if_not_present
    platform: linux/amd64
    command: sh -c 'echo "a  b" $$HOME' two\ words "" "q\"q"
    entrypoint: ""
    env_file: app.env
    environment:
      - SET=${FROM_DOTENV}
      - EMPTY=
      - UNSET
      - FROM_DOTENV
      - FORMS=${UNSET:-a} ${BLANK:-b} ${BLANK-c} ${TAG:+d} ${BLANK+e} ${UNSET+f} ${UNSET:-${UNSET:-$TAG}} $$ 5$ ${TAG:?x}
    user: "1000:50"
    working_dir: /srv
    hostname: box
    container_name: fixed
    ports: [80, "8080:80", 22:22, "127.0.0.1:53:53/udp", "9000-9001:90-91", "127.0.0.1::81", "7000-7005:70", "[::1]:60:60"]
    expose: [3000, "4000-4002/udp"]
    networks: [front, back]
    links: ["long:other"]
    dns: 192.0.2.53
    extra_hosts: ["a:192.0.2.1", "b=192.0.2.2"]
    volumes: [/anonymous, "data:/data", "./here:/here:ro", "~/home:/home:rw", "/abs/:/abs/:z", "data:/copy:nocopy,ro", "../up:/up:rshared"]
    tmpfs: /run
    shm_size: 1g
    read_only: "true"
    secrets: [password]
    configs: [page]
    depends_on: [host]
    healthcheck: {test: "true", interval: 90s, timeout: 1500ms, start_period: 1h, start_interval: 0s, retries: "3"}
    init: false
    stop_signal: SIGINT
    stop_grace_period: 1m30s
    mem_limit: 64m
    cpus: "0.5"
    pids_limit: 100
    ulimits: {nproc: 100, nofile: {soft: 1, hard: 2}}
    sysctls: [net.core.somaxconn=1024]
    cap_add: [NET_ADMIN]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    privileged: false
    devices: [/dev/fuse, "/dev/null:/dev/void:r"]
    logging: {driver: json-file, options: {max-size: 1m, max-file: 2}}
    tty: true
    stdin_open: yes
    x-berth: {isolation: vm}
  long:
    image: app
    command: [sleep, "1"]
    entrypoint: []
    env_file: [{path: missing.env, required: false}, ./app.env]
    environment: {OCTAL: 007, FLOAT: 1.10, HEX: 0x1F, BIG: 1e3, UNDER: 1_000, YES: yes, BOOL: True, NULL_: ~, QUOTED: "007", NINE: 09, OVERRIDDEN: mine, LONG: 123456789012345678901234, DOT: .5, PLUS: +1}
    labels: {number: 1, none: }
    ports: [{target: 80, published: 8081, host_ip: 127.0.0.1, protocol: udp, mode: host}, {target: "82"}]
    networks: {front: {aliases: [alias]}, back: }
    dns: [192.0.2.53]
    extra_hosts: {a: 192.0.2.1}
    volumes:
      - {type: volume, source: data, target: /data, read_only: true, volume: {nocopy: true}}
      - {type: bind, source: ./here, target: /here}
      - {type: bind, source: ./made, target: /made, bind: {create_host_path: true}}
      - {type: tmpfs, target: /tmp, tmpfs: {size: 1m, mode: 0770}}
    tmpfs: ["/run:size=1m"]
    secrets: [{source: password, target: pw, uid: "1", gid: "2", mode: 0440}]
    configs: [{source: page, target: /page}]
    depends_on: {host: {condition: service_healthy, restart: true}, off: {condition: service_started, required: false}}
    healthcheck: {test: [CMD, "true"], disable: false}
    restart: on-failure:3
    sysctls: {net.core.somaxconn: 1024}
    deploy:
      replicas: 2
      resources: {limits: {cpus: "0.25", memory: 50M, pids: 9}, reservations: {cpus: 0.1, memory: 20M}}
      restart_policy: {condition: on-failure, delay: 5s, max_attempts: 3}
      update_config: {parallelism: 2, order: stop-first}
  host:
    build: ./context
    network_mode: host
    healthcheck: {disable: true}
    scale: 0
    mem_reservation: 10m
    cpu_shares: 512
    group_add: [mail]
  off:
    image: app
    profiles: [debug]
  child:
    extends: {service: base, file: other/base.yaml}
    environment: {B: child}
networks: {front: , back: {internal: true}, unused: , outer: {external: true, name: shared}}
volumes: {data: , unused: {name: own}}
secrets: {password: {file: ./password.txt}}
configs: {page: {content: "hello $TAG"}}
