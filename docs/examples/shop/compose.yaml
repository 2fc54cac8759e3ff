# A web server, a cache and a database. All three run from one image, made with:
#   sudo packaging/debian-root shop.tar $(cat docs/examples/shop/packages) && sudo berth image import shop.tar shop
name: shop

x-shared: &shared
  image: shop
  pull_policy: never
  restart: unless-stopped
  user: "999:999"
  configs: [{source: users, target: /etc/passwd}]

services:
  web:
    <<: *shared
    command: nginx -e stderr -c /etc/nginx.conf
    configs: [{source: users, target: /etc/passwd}, {source: nginx, target: /etc/nginx.conf}]
    secrets: [password]
    tmpfs: ["/var/lib/nginx"]
    ports: ["8080:80"]
    deploy: {replicas: 2}
    healthcheck: {test: busybox wget -qO- 127.0.0.1, interval: 5s}
    depends_on:
      db: {condition: service_healthy}
      cache: {condition: service_started}

  cache:
    <<: *shared
    command: redis-server --save "" --protected-mode no
    mem_limit: 128m

  # A new volume belongs to root, since this image has no folder to take an owner from.
  prepare:
    <<: *shared
    restart: "no"
    user: "0"
    command: chown 999:999 /data
    volumes: ["data:/data"]

  db:
    <<: *shared
    command:
      - sh
      - -ec
      - |
        if [ ! -d $$PGDATA ]; then
          rm -rf /data/new
          initdb -D /data/new --auth-local=trust --auth-host=scram-sha-256 --pwfile=/run/secrets/password
          echo "host all all all scram-sha-256" >>/data/new/pg_hba.conf
          mv /data/new $$PGDATA
        fi
        exec postgres -h '*' -k /tmp -N ${MAX_CONNECTIONS:-20}
    environment: {PGDATA: /data/15, PGHOST: /tmp, PATH: "/usr/lib/postgresql/15/bin:/usr/bin:/bin"}
    secrets: [password]
    tmpfs: [/tmp]
    volumes: ["data:/data"]
    stop_signal: SIGINT
    healthcheck: {test: pg_isready, interval: 5s, start_period: 1m}
    depends_on:
      prepare: {condition: service_completed_successfully}

volumes:
  data:

secrets:
  password: {file: ./password.txt}

configs:
  users:
    content: "postgres:x:999:999::/tmp:/bin/sh\n"
  nginx:
    content: |
      daemon off;
      pid /var/lib/nginx/pid;
      events {}
      http {
        access_log /dev/stdout;
        server { listen 80; return 200 "Hello from nginx on berth, in instance $$hostname\n"; }
      }
