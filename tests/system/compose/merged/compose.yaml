services:
  app:
    image: one
    command: [a, b]
    environment: [A=1, B=1]
    ports: ["80:80", "81:81"]
    volumes: ["./one:/data", "./kept:/kept"]
    cap_add: [A]
    dns: 192.0.2.1
    labels: {gone: "1"}
    expose: ["1"]
    healthcheck: {test: [CMD, one], retries: 1}
    depends_on: [db]
  db: {image: db}
