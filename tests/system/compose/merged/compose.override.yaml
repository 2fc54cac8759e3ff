include: [part/compose.yaml]
services:
  app:
    command: c
    environment: {B: 2}
    ports: ["81:81", "82:82"]
    volumes: ["./two:/data:ro"]
    cap_add: [A, B]
    dns: [192.0.2.2]
    labels: !reset {}
    expose: !override ["2"]
    healthcheck: {test: [CMD, two]}
    depends_on: {part: {condition: service_completed_successfully}}
