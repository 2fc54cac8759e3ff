openapi: 3.0.3
info:
  title: berth
  version: 0.1.0
  description: >
    Every route takes ?project=. x-access says which tokens it admits over TCP, as api.md explains.
    Clients must tolerate new fields and new enum values.
security: [{token: []}]

x-shared:
  - &name [{name: name, in: path, required: true, schema: {type: string}}]
  - &wait {name: wait, in: query, schema: {type: boolean}}
  - &replica {name: replica, in: query, schema: {type: integer, minimum: 1}}
  - &node {name: node, in: query, schema: {type: string}}
  - &any_full_name {name: any_full_name, in: query, description: "With a project, the name may also be a volume's full name, whichever project has it. A volume that is created gets it as its full name.", schema: {type: boolean}}
  - &force {name: force, in: query, schema: {type: boolean}}
  - &dry_run {name: dry_run, in: query, schema: {type: boolean}}
  - &follow {name: follow, in: query, schema: {type: boolean}}
  - &tail {name: tail, in: query, schema: {type: integer}}
  - &since {name: since_ms, in: query, schema: {type: integer}}
  - &error {description: An error, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
  - &done {"204": {description: Done}, default: *error}
  - &object {"200": {description: An object, content: {application/json: {schema: {type: object}}}}, default: *error}
  - &created {"201": {description: What was made, content: {application/json: {schema: {type: object}}}}, default: *error}
  - &array {"200": {description: An array, content: {application/json: {schema: {type: array, items: {type: object}}}}}, default: *error}
  - &stream {"200": {description: A stream of bytes}, default: *error}
  - &logs {"200": {description: Both streams' bytes}, "101": {description: "Frames, with Upgrade: berth-stream"}, default: *error}
  - &services {"200": {description: Services, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Service"}}}}}, default: *error}
  - &tar {content: {application/x-tar: {schema: {type: string, format: binary}}}}
  - &spec {content: {application/json: {schema: {$ref: "#/components/schemas/Spec"}}}}

paths:
  /healthz:
    get: {summary: "Status, version and id. While the store takes no change it is 503, with alarms and problems.", x-access: open, security: [], responses: *object}
  /metrics:
    get: {summary: Prometheus metrics, x-access: read_node, responses: *stream}
  /api/backends:
    get: {summary: "The registry, or at a controller each node's ready backends", x-access: read, responses: *array}
  /api/backends/reload:
    post: {summary: "Loads the backends that are new or have changed. Each row has name, reason, and change: added, replaced, unchanged, kept or failed. At a controller this is 501.", x-access: admin, responses: *array}
  /api/nodes:
    get: {summary: "This node, or a controller's targets", x-access: read_node, responses: *array}
    post: {summary: "Takes {address, key, tier}. On a node this is 501, as are the routes under /api/audit, and all but sweep under /api/nodes/.", x-access: admin, responses: *created}
  /api/nodes/refresh:
    post: {summary: Describes every target again, x-access: admin, responses: *array}
  /api/nodes/{name}:
    parameters: *name
    patch: {summary: "Takes {tier, draining}", x-access: admin, responses: *object}
    delete: {summary: Forgets it and its placements, x-access: admin, parameters: [*force], responses: *done}
  /api/nodes/{name}/admin:
    parameters: *name
    post: {summary: "Takes {action}: status, reload or prune", x-access: admin, responses: *object}
  /api/nodes/{name}/sweep:
    parameters: *name
    post: {summary: "Unloads what it runs that is not on record, and removes its strays. Answers with unloading and removed. A node takes this for itself.", x-access: admin, responses: *object}
  /api/audit:
    get:
      summary: Up to 10,000 entries of the audit log, by default the last
      x-access: read_node
      parameters: [{name: from, in: query, schema: {type: integer}}, {name: limit, in: query, schema: {type: integer}}]
      responses: *array
  /api/audit/verify:
    get: {summary: "Answers with entries, heads, problems and, once any have left the archive, expired", x-access: read_node, parameters: [{name: since, in: query, schema: {type: integer}}], responses: *object}
  /api/events:
    get: {summary: "Lines of JSON with time_ms, type and project, from now on", x-access: read, responses: *stream}

  /api/projects/{name}/history:
    parameters: *name
    get: {summary: "Its last revisions, oldest first, as {revision, time_ms, actor, rollback_to, changed, services: {NAME: {image, digest}}}", x-access: read, responses: *array}
  /api/projects/{name}/rollback:
    parameters: *name
    post:
      summary: Applies a revision again, by default the one before the last, and answers as an apply does
      x-access: write
      parameters: [*dry_run, {name: revision, in: query, schema: {type: integer}}]
      responses: *object
  /api/projects/{name}:
    parameters: *name
    get: {summary: "Its services; with wait, once none is still working", x-access: read, parameters: [*wait], responses: *services}
    put:
      summary: Applies a whole file in one transaction, and answers with actions, changes and missing_images, and for a controller's dry run placements and refusals
      x-access: write
      parameters: [*dry_run, {name: remove_orphans, in: query, schema: {type: boolean}}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [services]
              properties:
                services: {type: object, additionalProperties: {$ref: "#/components/schemas/Spec"}}
                inactive: {type: array, items: {type: string}}
                networks: {type: object, additionalProperties: {$ref: "#/components/schemas/Network"}}
                volumes: {type: object, additionalProperties: {$ref: "#/components/schemas/Volume"}}
      responses: *object
    delete:
      summary: >
        Removes its services, and the networks that it made and nobody else is on. With volumes, it also deletes the project's own
        volumes, and answers 200 with {removed, in_use}. A body {volumes: [FULL NAME]} limits that to these and the anonymous ones.
      x-access: write
      parameters: [{name: volumes, in: query, schema: {type: boolean}}]
      responses: *done
  /api/compute:
    get: {summary: Services, x-access: read, responses: *services}
  /api/compute/{name}:
    parameters: *name
    get: {summary: One service, x-access: read, parameters: [*wait], responses: *object}
    put: {summary: Applies one service, x-access: write, parameters: [*dry_run], requestBody: *spec, responses: *object}
    delete: {summary: "Removes it, and answers once it has gone", x-access: write, responses: *done}
  /api/compute/{name}/stop:
    parameters: *name
    post: {summary: Stops replicas until they are started, x-access: write, parameters: [*replica], responses: *done}
  /api/compute/{name}/start:
    parameters: *name
    post: {summary: "Starts replicas, and retries a halted update", x-access: write, parameters: [*replica], responses: *done}
  /api/compute/{name}/restart:
    parameters: *name
    post: {summary: Replaces replicas' instances, x-access: write, parameters: [*replica], responses: *done}
  /api/compute/{name}/logs:
    parameters: *name
    get: {summary: Its log, x-access: read, parameters: [*replica, *follow, *tail, *since], responses: *logs}
  /api/compute/{name}/stats:
    parameters: *name
    get: {summary: "What each running replica uses: memory_bytes, cpu_ns and pids", x-access: read, responses: *array}
  /api/compute/{name}/attach:
    parameters: *name
    post:
      summary: On upgrade, frames to and from a replica's own streams. It is refused as exec is.
      x-access: write
      parameters: [*replica, {name: stdin, in: query, schema: {type: boolean}}]
      responses: *logs
  /api/compute/{name}/exec:
    parameters: *name
    post:
      summary: Answers with exit_code, stdout_b64 and stderr_b64, or frames on upgrade. 403 if exec is off, 409 if nothing runs, 501 if unsupported.
      x-access: write
      parameters: [*replica]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [argv]
              properties:
                argv: {type: array, items: {type: string}}
                env: {type: object}
                user: {type: string}
                working_dir: {type: string}
                stdin: {type: boolean}
                stdin_b64: {type: string}
                tty: {type: object}
      responses: *object
  /api/compute/maintenance/restart:
    post: {summary: "Takes {project, workload, replica}", x-access: admin, responses: *done}
  /api/compute/volumes:
    get: {summary: "Volumes: project, name, full_name, backend, device, node, bytes, labels, users, in_use and mounted", x-access: admin, responses: *array}
    post:
      summary: Makes a volume, unless it exists. Without a project it belongs to none.
      x-access: admin
      parameters: [*any_full_name]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}}
      responses: *created
  /api/compute/volumes/{name}:
    parameters: *name
    get:
      summary: Exports it as a tar, as it is at one moment. 409 if it has a writer that cannot be paused, 504 at the pause limit.
      description: A failure after the first byte closes the connection within a chunk, whose extension berth-error has the cause.
      x-access: admin
      parameters: [*node, *any_full_name, {name: pause_limit_ms, in: query, schema: {type: integer, default: 30000}}]
      responses: *stream
    put: {summary: Imports a tar, x-access: admin, parameters: [*node, *any_full_name, {name: backend, in: query, schema: {type: string}}], requestBody: *tar, responses: *done}
    delete: {summary: Deletes it. 409 if it is in use., x-access: admin, parameters: [*node, *any_full_name, *force], responses: *done}

  /api/networks:
    get: {summary: "Networks: project, name, full_name, internal, addressing, labels, users and in_use", x-access: read, responses: *array}
    post:
      summary: Makes a network. Without a project it belongs to none. 409 if it exists.
      x-access: admin
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}}
      responses: *created
  /api/networks/{name}:
    parameters: *name
    delete: {summary: Removes it. 409 if a service is on it., x-access: admin, responses: *done}

  /api/instances/{name}:
    parameters: *name
    get: {summary: "Its state, restarts, reschedules and has_error", x-access: read, responses: *object}
  /api/instances/{name}/start:
    parameters: *name
    post: {summary: Starts its replica, x-access: write, responses: *done}
  /api/instances/{name}/stop:
    parameters: *name
    post: {summary: Stops its replica, x-access: write, responses: *done}
  /api/instances/{name}/unload:
    parameters: *name
    post: {summary: Destroys and forgets it, x-access: write, responses: *done}

  /api/scopes:
    get: {summary: "Each scope's limits and use. The one named * is the whole node.", x-access: read_node, responses: *array}
  /api/jobs:
    get: {summary: "Jobs, oldest first", x-access: read, responses: *array}
    post: {summary: "Runs a job, and answers once it has started, or with wait ended. 404 if the image is missing.", x-access: write, parameters: [*wait], requestBody: *spec, responses: *created}
  /api/jobs/{name}:
    parameters: *name
    get: {summary: One job, x-access: read, parameters: [*wait], responses: *object}
  /api/jobs/{name}/abort:
    parameters: *name
    post: {summary: "Stops it. Takes {signal}.", x-access: write, responses: *done}
  /api/jobs/{name}/logs:
    parameters: *name
    get:
      summary: Its log
      x-access: read
      parameters: [*follow, *tail, *since, {name: stdout_offset, in: query, schema: {type: integer}}, {name: stderr_offset, in: query, schema: {type: integer}}]
      responses: *logs

  /api/images:
    get: {summary: Images, x-access: read_node, responses: *array}
  /api/images/import:
    post: {summary: Imports an archive, x-access: admin, parameters: [{name: name, in: query, required: true, schema: {type: string}}, {name: platform, in: query, schema: {type: string}}], requestBody: *tar, responses: *created}
  /api/images/pull:
    post:
      summary: >
        Takes {name, platform, credentials: {HOST: {username, password, identity_token}}}. Answers with lines of
        {progress}, and last {image} or {error}. Closing the connection cancels it. With `for: {backend, isolation}`, a backend
        that keeps its own images does the pull, unless the node's store has that name.
      x-access: write
      responses: *stream
  /api/images/push:
    post: {summary: "Takes {name, credentials}, and answers as a pull does", x-access: admin, responses: *stream}
  /api/images/tag:
    post: {summary: "Takes {image, name}", x-access: admin, responses: *done}
  /api/images/save:
    post: {summary: A tar of those images, x-access: admin, parameters: [{name: name, in: query, required: true, schema: {type: array, items: {type: string}}}], responses: *stream}
  /api/images/login:
    post: {summary: "Takes {registry, credentials: {username, password}}, and checks those with the registry", x-access: write, responses: *done}
  /api/images/prune:
    post: {summary: "Deletes unused content. Answers with names, entries, and warnings if an image is damaged", x-access: admin, parameters: [{name: all, in: query, schema: {type: boolean}}], responses: *object}
  /api/images/sign:
    post: {summary: "Takes {name, signature: {signer, signature}}. With no signature the daemon signs.", x-access: admin, responses: *object}
  /api/revocations:
    get: {summary: What has been revoked, x-access: read_node, responses: *array}
    post: {summary: "Takes {subject}: a digest, an image or a signer's key", x-access: admin, responses: *created}
  /api/images/{name}:
    parameters: *name
    get: {summary: "One image, with its signers", x-access: read_node, responses: *object}
    delete: {summary: "Removes a name, and answers as prune does", x-access: admin, responses: *object}

  /api/builds:
    post: {summary: "Builds an image, as api.md describes", x-access: write, responses: {"101": {description: "Frames, with Upgrade: berth-stream"}, default: *error}}
  /api/builds/cache:
    get: {summary: "The build cache's entries and bytes", x-access: read_node, responses: *object}
    delete: {summary: "Prunes it, and answers with the entries and bytes that went", x-access: admin, parameters: [{name: unused_for_ms, in: query, schema: {type: integer}}, {name: keep_bytes, in: query, schema: {type: integer}}], responses: *object}

  /api/tokens:
    get: {summary: "Tokens, without their secrets", x-access: admin, responses: *array}
    post: {summary: "Takes {name, scope, project, lifetime_ms}, and answers with the secret as token", x-access: admin, responses: *created}
  /api/tokens/{name}:
    parameters: *name
    delete: {summary: "Revokes it, by name or id", x-access: admin, responses: *done}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  schemas:
    Error:
      type: object
      properties:
        error: {type: object, required: [code, message], properties: {code: {type: string}, message: {type: string}}}
    Spec:
      description: A job or a service. api.md lists the fields.
      type: object
      required: [image]
      properties:
        image: {type: string}
        entrypoint: {type: array, items: {type: string}}
        command: {type: array, items: {type: string}}
        env: {type: object, additionalProperties: {type: string}}
    Network:
      type: object
      properties:
        name: {type: string}
        external: {type: boolean, description: Only in a project.}
        labels: {type: object, additionalProperties: {type: string}}
        internal: {type: boolean}
        addressing:
          type: object
          properties:
            ipv6: {type: boolean}
            mtu: {type: integer}
            subnets:
              type: array
              items:
                type: object
                required: [subnet]
                properties:
                  subnet: {type: string}
                  gateway: {type: string}
                  ip_range: {type: string}
                  reserved: {type: array, items: {type: string}}
    Volume:
      type: object
      properties:
        name: {type: string}
        external: {type: boolean, description: Only in a project.}
        labels: {type: object, additionalProperties: {type: string}}
        device: {type: string, description: A folder of the node's that holds it.}
        read_only: {type: boolean, description: Of such a folder.}
    Service:
      type: object
      properties:
        project: {type: string}
        name: {type: string}
        image: {type: string}
        digest: {type: string}
        backend: {type: string}
        rollout: {type: string, enum: [working, settled, failed]}
        reason: {type: string}
        change: {type: string, description: "The same as in the `changes` that an apply answered with, until another apply changes the service."}
        replicas: {type: array, items: {type: object, description: "A row of `berth ps --json`"}}
