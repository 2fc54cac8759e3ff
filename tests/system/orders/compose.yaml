# nginx before an application that keeps each order in PostgreSQL and in RabbitMQ. No service has a `hostname`.
name: shop

x-shared: &shared
  image: orders
  pull_policy: never
  restart: unless-stopped
  user: "999:999"
  stop_grace_period: 20s
  configs:
    - {source: users, target: /etc/passwd}
    - {source: nginx, target: /etc/nginx.conf}
    - {source: rabbitmq, target: /etc/rabbitmq/rabbitmq.conf}
    - {source: entrypoint, target: /postgres-entrypoint}
    - {source: app, target: /app.py}

services:
  proxy:
    <<: *shared
    command: nginx -e stderr -c /etc/nginx.conf
    ports: ["8080:80"]
    tmpfs: ["/var/lib/nginx:mode=1777"]
    depends_on: [app]

  app:
    <<: *shared
    command: python3 -u /app.py
    environment: {VERSION: "${VERSION:-0}"}
    scale: ${REPLICAS:-1}
    healthcheck: {test: busybox wget -qO- 127.0.0.1/health, interval: 500ms, start_period: 1m}
    depends_on:
      migrate: {condition: service_completed_successfully}
      mq: {condition: service_healthy}

  migrate:
    <<: *shared
    restart: "no"
    command: /usr/lib/postgresql/bin/psql -h db -U postgres -c "CREATE TABLE IF NOT EXISTS orders (id serial)" shop
    depends_on:
      db: {condition: service_healthy}

  db:
    <<: *shared
    user: "0"
    command: sh -e /postgres-entrypoint
    environment: {PGDATA: /data, PGHOST: /tmp, PGUSER: postgres, PATH: "/usr/lib/postgresql/bin:/usr/bin:/bin"}
    volumes: ["db:/data"]
    tmpfs: ["/tmp:mode=1777"]
    stop_signal: SIGINT
    healthcheck: {test: pg_isready, interval: 10s, retries: 10}

  mq:
    <<: *shared
    user: "0"
    command: /usr/lib/rabbitmq/bin/rabbitmq-server
    environment:
      HOME: /var/lib/rabbitmq
      LANG: C.UTF-8
      RABBITMQ_LOGS: "-"
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: +S 1 +sbwt none +sbwtdcpu none +sbwtdio none
    volumes: ["mq:/var/lib/rabbitmq"]
    healthcheck: {test: "busybox netstat -ltn | grep -q ':5672 '", interval: 1s, start_period: 3m}

volumes: {db: {}, mq: {}}

configs:
  app: {file: ./app.py}
  entrypoint: {file: ./postgres-entrypoint}
  rabbitmq: {content: "loopback_users = none\n"}
  users: {content: "root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n"}
  nginx:
    content: |
      daemon off;
      pid /var/lib/nginx/pid;
      events {}
      http {
        access_log off;
        # A second try would hide a request that was lost.
        proxy_next_upstream off;
        proxy_connect_timeout 5s;
        server { listen 80; location / { proxy_pass http://app:80; } }
      }
