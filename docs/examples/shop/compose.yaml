# A proxy before an application, with a cache and a database. All run from one image, made with:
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
    tmpfs: ["/var/lib/nginx:mode=1777"]
    ports: ["8080:80"]
    healthcheck: {test: busybox wget -qO- 127.0.0.1/health, interval: 5s}
    depends_on: [app]

  app:
    <<: *shared
    command: busybox httpd -f -h /www
    init: true
    environment: {GREETING: "${GREETING:-Hello}"}
    configs:
      - {source: users, target: /etc/passwd}
      - {source: page, target: /www/cgi-bin/index.cgi, mode: 0555}
      - {source: health, target: /www/health}
    secrets: [password]
    deploy: {replicas: 2}
    healthcheck: {test: busybox wget -qO- 127.0.0.1/health, interval: 5s}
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
    environment: {PGDATA: /data/db, PGHOST: /tmp, PATH: "/usr/lib/postgresql/bin:/usr/bin:/bin"}
    secrets: [password]
    tmpfs: ["/tmp:mode=1777"]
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
        server {
          listen 80;
          location / { proxy_pass http://app; }
          location = /health { access_log off; proxy_pass http://app; }
        }
      }
  health:
    content: "ok\n"
  page:
    content: |
      #!/bin/sh -e
      export PGHOST=db PGUSER=postgres PGPASSWORD="$$(cat /run/secrets/password)"
      counted=$$(redis-cli -h cache incr visits)
      kept=$$(/usr/lib/postgresql/bin/psql -qAt -c "CREATE TABLE IF NOT EXISTS visits (at timestamptz)" \
        -c "INSERT INTO visits VALUES (now())" -c "SELECT count(*) FROM visits")
      printf 'Content-Type: text/plain\r\n\r\n'
      echo "$$GREETING from replica $$(busybox hostname) of the app."
      echo "Redis has counted $$counted visits, and PostgreSQL has kept $$kept."
