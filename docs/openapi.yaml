openapi: 3.1.0
info:
  title: kiln
  version: "1"
  description: |
    The /v1 API of a kiln node. api.md and the pages that it links give the meaning of each field, and
    the limits. In a request, null is the same as an absent field, and an unknown field is refused. A
    reply may gain fields in a later release.

    A body of the type application/x-ndjson is one JSON object a line; its schema here is a line's.
servers:
  - url: https://{node}:8443
    variables: {node: {default: 127.0.0.1}}
security: [{certificate: []}, {certificate: [], key: []}]

paths:
  /v1/node:
    get:
      operationId: getNode
      summary: Readiness, warnings, templates, slots and the machine
      responses:
        "200": {description: The node, content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}}
        default: &error {$ref: "#/components/responses/Error"}

  /v1/health:
    get:
      operationId: getHealth
      summary: Whether the node should get new work, for a monitor or an operator
      responses:
        "200":
          description: It should
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
        "503":
          description: It should not; or an error, while its broker starts
          content:
            application/json:
              schema:
                type: object
                required: [message]
                properties:
                  status: {enum: [full, draining, locked, starting, failing]}
                  code: {$ref: "#/components/schemas/ErrorCode"}
                  message: {type: string}
        default: *error

  /v1/run:
    post:
      operationId: run
      summary: Run one command in a fresh sandbox, then destroy it
      parameters:
        - &prefer {name: Prefer, in: header, description: "With no-queue, a full pool refuses it at once", schema: {type: string}}
        - &label
          name: Kiln-Label
          in: header
          description: What the request brings in is private or untrusted data, or with a comma both
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/RunRequest"}}
          application/x-ndjson:
            schema:
              anyOf: [{$ref: "#/components/schemas/RunRequest"}, {$ref: "#/components/schemas/InputLine"}]
      responses:
        "200":
          description: The command ran, however it ended. Accept chooses the form.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Result"}}
            application/x-ndjson: &outputLines {schema: {$ref: "#/components/schemas/OutputLine"}}
        default: *error

  /v1/sandboxes:
    post:
      operationId: createSandbox
      summary: Make a long-lived sandbox
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string, minLength: 1, maxLength: 255}}
        - *prefer
        - *label
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                template: {type: string, description: "Or a checkpoint's name or id"}
                timeout_ms: &life {type: integer, minimum: 1, maximum: 604800000, default: 300000}
                env: &strings {type: object, additionalProperties: {type: string}}
                metadata: *strings
                private: {type: boolean, default: false}
                on_timeout: &onTimeout {enum: [kill, pause, pause_disk], default: kill}
                auto_resume: &off {type: boolean, default: false}
                retention_ms: {type: integer, minimum: 1, description: How long it may stay paused}
                cwd: {type: string, description: Where its commands start}
                network: &network {$ref: "#/components/schemas/NetworkRequest"}
                secrets: &secrets {$ref: "#/components/schemas/SecretsRequest"}
                volumes: &volumes {$ref: "#/components/schemas/MountsRequest"}
                policy: &ownPolicy {description: "Its own policy: the document, or its text", oneOf: [{type: object, additionalProperties: true}, {type: string}]}
      responses:
        "201": &sandbox {$ref: "#/components/responses/Sandbox"}
        default: *error
    get:
      operationId: listSandboxes
      summary: The tenant's sandboxes, newest first
      parameters:
        - {name: template, in: query, schema: {type: string}}
        - {name: state, in: query, schema: &state {enum: [running, paused]}}
        - {name: metadata, in: query, description: NAME=VALUE; all must match, schema: {type: array, items: {type: string}}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: after, in: query, description: The next of the page before, schema: {type: string}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes, next]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
                  next: {type: [string, "null"]}
        default: *error

  /v1/sandboxes/{id}:
    parameters: [&id {$ref: "#/components/parameters/id"}]
    get:
      operationId: getSandbox
      summary: Describe a sandbox
      responses: {"200": *sandbox, default: *error}
    delete:
      operationId: killSandbox
      summary: Destroy a sandbox
      responses: &done {"204": {description: Done}, default: *error}

  /v1/sandboxes/{id}/timeout:
    parameters: [*id]
    post:
      operationId: setTimeout
      summary: Make it end so long from now
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [timeout_ms]
              properties: {timeout_ms: {type: integer, maximum: 604800000}}
      responses: {"200": *sandbox, default: *error}

  /v1/sandboxes/{id}/pause:
    parameters: [*id]
    post:
      operationId: pauseSandbox
      summary: Save it to the node's disk, and free its slot
      requestBody: {content: {application/json: {schema: {type: object, properties: {disk_only: *off}}}}}
      responses: {"200": *sandbox, default: *error}

  /v1/sandboxes/{id}/resume:
    parameters: [*id]
    post:
      operationId: resumeSandbox
      summary: Go on with it if it is paused, and give it at least so long to live
      requestBody:
        content: {application/json: {schema: {type: object, properties: {timeout_ms: *life, from_disk: *off}}}}
      responses: {"200": *sandbox, default: *error}

  /v1/sandboxes/{id}/checkpoints:
    parameters: [*id]
    post:
      operationId: createCheckpoint
      summary: Save it as it is now, while it runs on
      requestBody:
        content: {application/json: {schema: {type: object, properties: {name: {type: string}, disk_only: *off}}}}
      responses:
        "201": &checkpoint
          description: The checkpoint
          content: {application/json: {schema: &save {$ref: "#/components/schemas/Save"}}}
        default: *error

  /v1/sandboxes/{id}/rollback:
    parameters: [*id]
    post:
      operationId: rollBack
      summary: Put it back to one of its checkpoints
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [checkpoint], properties: {checkpoint: {type: string}}}}
      responses: {"200": *sandbox, default: *error}

  /v1/sandboxes/{id}/fork:
    parameters: [*id]
    post:
      operationId: forkSandbox
      summary: Start running copies of it
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {count: {type: integer, minimum: 1, maximum: 64, default: 1}, timeout_ms: *life}
      responses:
        "201":
          description: For each copy, either it or why it did not start
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        sandbox: {$ref: "#/components/schemas/Sandbox"}
                        error: {$ref: "#/components/schemas/Error"}
        default: *error

  /v1/sandboxes/{id}/export:
    parameters: [*id]
    get:
      operationId: exportSandbox
      summary: A paused sandbox, as an archive
      responses: &archive
        "200": {description: The archive. One that fails midway is cut short, content: {application/octet-stream: {}}}
        default: *error

  /v1/checkpoints:
    get:
      operationId: listCheckpoints
      summary: The tenant's checkpoints, newest first
      parameters:
        - {name: sandbox, in: query, schema: {type: string}}
        - {name: name, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - &afterPage {name: after, in: query, description: The next of the page before, schema: {type: string}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints, next]
                properties: {checkpoints: {type: array, items: *save}, next: &maybeText {type: [string, "null"]}}
        default: *error

  /v1/checkpoints/{name}:
    parameters: [&nameOrId {name: name, in: path, required: true, description: Or its id, schema: {type: string}}]
    get:
      operationId: getCheckpoint
      summary: Describe a checkpoint
      responses: {"200": *checkpoint, default: *error}
    delete:
      operationId: deleteCheckpoint
      summary: Remove a checkpoint
      responses: *done

  /v1/checkpoints/{name}/export:
    parameters: [*nameOrId]
    get: {operationId: exportCheckpoint, summary: "A checkpoint, as an archive", responses: *archive}

  /v1/volumes/{name}/export:
    parameters: [*nameOrId]
    get: {operationId: exportVolume, summary: "A volume, as an archive", responses: *archive}

  /v1/import:
    post:
      operationId: importArchive
      summary: Store what an export gave
      parameters:
        - {name: name, in: query, description: In place of a checkpoint's or a volume's own, schema: {type: string}}
        - {name: new_id, in: query, description: For a copy beside the original, schema: *off}
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "201":
          description: What was stored
          content: {application/json: {schema: {anyOf: [*save, {$ref: "#/components/schemas/Volume"}]}}}
        default: *error

  /v1/storage:
    get:
      operationId: getStorage
      summary: What the tenant has stored; for an operator, every tenant
      parameters: [*afterPage]
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [disk_bytes, disk_free_bytes, tenants, next]
                properties:
                  disk_bytes: {type: integer}
                  disk_free_bytes: {type: integer}
                  tenants: {type: array, items: &usage {$ref: "#/components/schemas/Usage"}}
                  next: *maybeText
        default: *error

  /v1/tenants/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: eraseTenant
      summary: Destroy all that a tenant has. Another than one's own needs an operator
      responses: {"200": {description: What it had, content: {application/json: {schema: *usage}}}, default: *error}

  /v1/sandboxes/{id}/network:
    parameters: [*id]
    get:
      operationId: getNetwork
      summary: Where it may connect
      responses: &networkShown
        "200": {description: Its network, content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}}
        default: *error
    put:
      operationId: setNetwork
      summary: Replace its allow list, and its limits if they are given
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [allow]
              properties:
                allow: &rules {type: array, maxItems: 1024, items: {type: string}}
                limits: &limits {$ref: "#/components/schemas/Limits"}
      responses: *networkShown

  /v1/sandboxes/{id}/policy:
    parameters: [*id]
    put:
      operationId: narrowSandbox
      summary: Add a level to its policy
      requestBody:
        required: true
        content: {application/yaml: {schema: {type: string, description: A policy as YAML or JSON}}}
      responses:
        "200":
          description: The level is in force
          content:
            application/json:
              schema:
                type: object
                required: [sandbox, policy]
                properties:
                  sandbox: {type: string}
                  policy: {type: object, additionalProperties: true}
        default: *error

  /v1/sandboxes/{id}/metrics:
    parameters: [*id]
    get:
      operationId: getMetrics
      summary: Its use of CPU, memory and disk, by its own account
      parameters:
        - {name: start, in: query, description: Unix seconds, schema: {type: integer}}
        - {name: end, in: query, description: Unix seconds, schema: {type: integer}}
      responses:
        "200":
          description: The samples, oldest first
          content:
            application/json:
              schema:
                type: object
                required: [samples]
                properties: {samples: {type: array, items: {$ref: "#/components/schemas/Sample"}}}
        default: *error

  /v1/sandboxes/{id}/logs:
    parameters: [*id]
    get:
      operationId: getLogs
      summary: What its commands were, wrote and came to
      parameters:
        - {name: after, in: query, description: The next of the last reply, schema: {type: integer}}
        - {name: wait_ms, in: query, schema: {type: integer, maximum: 50000}}
      responses:
        "200":
          description: The entries, oldest first
          content:
            application/json:
              schema:
                type: object
                required: [entries, next]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/LogEntry"}}
                  next: {type: integer}
                  ended: {const: true, description: "The sandbox or run has ended, and this is from what is kept"}
        default: *error

  /v1/sandboxes/{id}/exec:
    parameters: [*id]
    post:
      operationId: exec
      summary: Run a command in it
      parameters: [*label]
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ExecRequest"}}
          application/x-ndjson:
            schema:
              anyOf: [{$ref: "#/components/schemas/ExecRequest"}, {$ref: "#/components/schemas/InputLine"}]
      responses:
        "200":
          description: The command ran, or with background has started. Accept chooses the form.
          content:
            application/json:
              schema:
                anyOf: [{$ref: "#/components/schemas/Result"}, {$ref: "#/components/schemas/Started"}]
            application/x-ndjson: *outputLines
        default: *error

  /v1/sandboxes/{id}/processes:
    parameters: [*id]
    get:
      operationId: listProcesses
      summary: The commands that run
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                type: object
                required: [processes]
                properties: {processes: {type: array, items: {$ref: "#/components/schemas/Process"}}}
        default: *error

  /v1/sandboxes/{id}/processes/{pid}/output:
    parameters: [*id, &pid {$ref: "#/components/parameters/pid"}]
    get:
      operationId: attach
      summary: A command's output and result
      parameters:
        - {name: stdout_offset, in: query, schema: {type: integer}}
        - {name: stderr_offset, in: query, schema: {type: integer}}
        - {name: output_encoding, in: query, schema: &encoding {enum: [utf-8, base64], default: utf-8}}
      responses:
        "200": {description: Lines up to the result, content: {application/x-ndjson: *outputLines}}
        default: *error

  /v1/sandboxes/{id}/processes/{pid}/input:
    parameters: [*id, *pid]
    post:
      operationId: sendInput
      summary: Write to a command, resize its terminal, or close its input
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                stdin: &bytes {$ref: "#/components/schemas/Bytes"}
                resize: &size {$ref: "#/components/schemas/TerminalSize"}
                close: {type: boolean}
      responses: *done

  /v1/sandboxes/{id}/processes/{pid}/signal:
    parameters: [*id, *pid]
    post:
      operationId: sendSignal
      summary: Signal or kill a command
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [signal]
              properties: {signal: &signal {type: integer, minimum: 1, maximum: 64}}
      responses: *done

  /v1/sandboxes/{id}/files:
    parameters:
      - *id
      - &path {$ref: "#/components/parameters/path"}
      - &user {$ref: "#/components/parameters/user"}
    get:
      operationId: readFile
      summary: Download a file
      parameters: [{name: Range, in: header, schema: {type: string}}]
      responses:
        "200": {description: The bytes, content: {application/octet-stream: {}}}
        "206": {description: The range, content: {application/octet-stream: {}}}
        default: *error
    put:
      operationId: writeFile
      summary: Upload a file, whole or not at all
      parameters:
        - {name: mode, in: query, schema: &mode {type: integer, minimum: 0, maximum: 4095}}
        - {name: Content-Encoding, in: header, schema: {enum: [gzip]}}
        - *label
      requestBody: {content: {application/octet-stream: {}}}
      responses: &entry {"200": {$ref: "#/components/responses/Entry"}, default: *error}
    delete:
      operationId: removeFile
      summary: Remove a file, or a directory with all that is in it
      responses: *done

  /v1/sandboxes/{id}/files/stat:
    parameters: [*id, *path, *user]
    get:
      operationId: statFile
      summary: Describe a file
      parameters: [{name: follow, in: query, schema: {type: boolean, default: false}}]
      responses: *entry

  /v1/sandboxes/{id}/files/list:
    parameters: [*id, *path, *user]
    get:
      operationId: listFiles
      summary: List a directory
      parameters: [{name: depth, in: query, schema: {type: integer, minimum: 1, default: 1}}]
      responses:
        "200":
          description: By name, each directory before its contents
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties: {entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}}
        default: *error

  /v1/sandboxes/{id}/files/mkdir:
    parameters: [*id, *user]
    post:
      operationId: makeDirectory
      summary: Make a directory and its parents
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [path], properties: {path: *bytes, mode: *mode}}
      responses: *entry

  /v1/sandboxes/{id}/files/move:
    parameters: [*id, *user]
    post:
      operationId: moveFile
      summary: Move or rename
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [from, to], properties: {from: *bytes, to: *bytes}}
      responses: *entry

  /v1/sandboxes/{id}/files/symlink:
    parameters: [*id, *user]
    post:
      operationId: makeLink
      summary: Make a symbolic link
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [path, target], properties: {path: *bytes, target: *bytes}}
      responses: *entry

  /v1/sandboxes/{id}/files/watch:
    parameters: [*id, *path, *user]
    get:
      operationId: watchFiles
      summary: Follow the changes in a directory
      parameters: [{name: recursive, in: query, schema: {type: boolean, default: false}}]
      responses:
        "200":
          description: Lines, until the client leaves
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/WatchLine"}}}
        default: *error

  /v1/sandboxes/{id}/ports/{port}/{rest}:
    description: Any other method works too. The query, headers and body go to the server.
    parameters:
      - *id
      - &port {$ref: "#/components/parameters/port"}
      - {name: rest, in: path, required: true, description: May be empty or hold slashes, schema: {type: string}}
    get:
      operationId: reachPort
      summary: HTTP or WebSocket to a server in the sandbox
      responses:
        default: {description: The server's reply or the node's Error, content: {"*/*": {}}}

  /v1/sandboxes/{id}/forward/{port}:
    parameters: [*id, *port]
    get:
      operationId: forwardPort
      summary: A TCP connection to a port in the sandbox
      parameters:
        - {name: Connection, in: header, required: true, schema: {const: Upgrade}}
        - {name: Upgrade, in: header, required: true, schema: {const: tcp}}
      responses:
        "101": {description: The connection now carries plain bytes}
        default: *error

  /v1/volumes:
    post:
      operationId: createVolume
      summary: Make an empty volume
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, pattern: "^[A-Za-z0-9_-]{1,63}$"}
                size_bytes: &volumeSize {type: integer, minimum: 134217728, maximum: 1099511627776}
      responses:
        "201": &volume {description: The volume, content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}}
        default: *error
    get:
      operationId: listVolumes
      summary: The tenant's volumes, newest first
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: after, in: query, description: The next of the page before, schema: {type: string}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [volumes, next]
                properties:
                  volumes: {type: array, items: {$ref: "#/components/schemas/Volume"}}
                  next: {type: [string, "null"]}
        default: *error

  /v1/volumes/{name}:
    parameters: [&volumeName {name: name, in: path, required: true, description: Or its id, schema: {type: string}}]
    get:
      operationId: getVolume
      summary: Describe a volume
      responses: {"200": *volume, default: *error}
    delete:
      operationId: deleteVolume
      summary: Delete a volume that has no writer
      responses: *done

  /v1/volumes/{name}/tree:
    parameters: [*volumeName]
    get:
      operationId: pullVolume
      summary: All that is in a volume
      parameters:
        - {name: contents, in: query, description: Whether the files' bytes come too, schema: {type: boolean, default: true}}
      responses:
        "200": {description: "A tree stream, as in volumes.md", content: &tree {application/x-kiln-tree: {}}}
        default: *error
    patch:
      operationId: pushVolume
      summary: Apply a tree stream as a new generation, whole or not at all
      parameters:
        - {name: generation, in: query, description: The one that it must be at, schema: {type: integer, minimum: 1}}
        - {name: size_bytes, in: query, description: A smaller volume grows to this, schema: *volumeSize}
        - *label
      requestBody: {required: true, content: *tree}
      responses: {"200": *volume, default: *error}

  /v1/templates:
    get:
      operationId: listTemplates
      summary: The versions that the tenant can use, and the node's templates; by name, then newest first
      parameters:
        - {name: name, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: after, in: query, description: The next of the page before, schema: {type: string}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [templates, next]
                properties:
                  templates: {type: array, items: &version {$ref: "#/components/schemas/TemplateVersion"}}
                  next: {type: [string, "null"]}
        default: *error

  /v1/templates/{name}:
    parameters:
      - &reference {name: name, in: path, required: true, description: "NAME, NAME:TAG or NAME:VERSION", schema: {type: string}}
    get:
      operationId: getTemplate
      summary: Describe a version
      responses: &oneVersion
        "200": {description: The version, content: {application/json: {schema: *version}}}
        default: *error
    patch:
      operationId: resizeTemplate
      summary: Change a version's size or warm count
      parameters:
        - &shared {name: shared, in: query, description: An operator means the one that all tenants share, schema: *off}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                cpus: &cpus {type: integer, minimum: 1, maximum: 64}
                memory_bytes: &memory {type: integer, minimum: 50331648, maximum: 549755813888}
                disk_bytes: *volumeSize
                warm: &warm {type: integer, minimum: 0, maximum: 4096}
      responses: *oneVersion
    delete:
      operationId: deleteTemplate
      summary: Delete a version, or with a bare name all of them
      parameters: [*shared]
      responses: *done

  /v1/templates/{name}/tags:
    parameters: [*reference]
    post:
      operationId: tagTemplate
      summary: Move tags to a version
      parameters: [*shared]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tags]
              properties: {tags: &tags {type: array, maxItems: 32, items: {type: string, maxLength: 63}}}
      responses: *oneVersion

  /v1/templates/{name}/tags/{tag}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
      - {name: tag, in: path, required: true, schema: {type: string}}
    delete:
      operationId: untagTemplate
      summary: Take a tag away
      parameters: [*shared]
      responses: *done

  /v1/builds:
    post:
      operationId: startBuild
      summary: Build a new version of a template from a recipe
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, from]
              properties:
                name: {type: string, description: "NAME or NAME:TAG"}
                tags: *tags
                shared: *off
                cpus: *cpus
                memory_bytes: *memory
                disk_bytes: *volumeSize
                warm: *warm
                from: {$ref: "#/components/schemas/BuildSource"}
                steps: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/BuildStep"}}
                start: &startCommand {type: [string, array], items: {type: string}}
                ready: *startCommand
                force: *off
                e2b: *off
      responses:
        "202": &build {description: The build, content: {application/json: {schema: {$ref: "#/components/schemas/Build"}}}}
        default: *error

  /v1/builds/{name}:
    parameters: [{name: name, in: path, required: true, description: The build's id, schema: {type: string}}]
    get:
      operationId: getBuild
      summary: A build's state, and a page of its log
      parameters:
        - {name: after, in: query, description: The next of the page before, schema: {type: integer, minimum: 0}}
      responses: {"200": *build, default: *error}
    delete:
      operationId: cancelBuild
      summary: Cancel a build
      responses: {"200": *build, default: *error}

  /v1/uploads/{name}:
    parameters:
      - {name: name, in: path, required: true, description: A key of the client's choice, schema: {type: string, maxLength: 128}}
    get:
      operationId: findUpload
      summary: Whether the node has an upload
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {type: object, required: [present], properties: {present: {type: boolean}}}}}
        default: *error
    put:
      operationId: putUpload
      summary: Store a file for builds to use; it needs a Content-Length
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses: *done

  /v1/secrets:
    get:
      operationId: listSecrets
      summary: The tenant's secrets, by name and without their values
      parameters:
        - &tenant {name: tenant, in: query, description: For an operator, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 100}}
        - {name: after, in: query, description: The next of the page before, schema: {type: string}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [secrets, next]
                properties:
                  secrets: {type: array, items: {$ref: "#/components/schemas/Secret"}}
                  next: {type: [string, "null"]}
        default: *error

  /v1/secrets/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}, *tenant]
    get:
      operationId: getSecret
      summary: Describe a secret
      responses: &secret
        "200": {description: The secret, content: {application/json: {schema: {$ref: "#/components/schemas/Secret"}}}}
        default: *error
    put:
      operationId: setSecret
      summary: Store a secret, or a new version of one, which keeps what is left out
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                value: {type: string, writeOnly: true, description: Only an operator's aws_role can do without}
                hosts: {type: array, minItems: 1, maxItems: 64, items: {type: string}}
                header: {type: string, default: Authorization}
                expires_at: {type: string, format: date-time}
                ttl_ms: {type: integer, minimum: 0, maximum: 315360000000, description: 0 for no expiry}
                aws_role: {type: string}
                metadata: *strings
      responses: *secret
    delete:
      operationId: deleteSecret
      summary: Delete a secret, also from under running sandboxes
      responses: *done

  /v1/policy:
    description: Without tenant, an operator's request is for the node's policy, and another's for their tenant's.
    parameters: [*tenant]
    get:
      operationId: getPolicy
      summary: The node's policy, or a tenant's
      responses: &storedPolicy
        "200":
          description: The policy
          content:
            application/json:
              schema:
                type: object
                required: [tenant, policy, text, damaged]
                properties:
                  tenant: *maybeText
                  policy: {type: [object, "null"], description: As the node has read it; null if there is none}
                  text: {type: [string, "null"], description: As it was applied; null if it and the rules pass 59 KiB}
                  damaged: {type: boolean, description: "Its file cannot be read, so it allows nothing"}
        default: *error
    put:
      operationId: applyPolicy
      summary: Replace it, also for the sandboxes that run
      tags: [operator]
      requestBody:
        required: true
        content: {application/yaml: {schema: {type: string, description: "The document of policy.md, in YAML or JSON"}}}
      responses: *storedPolicy
    delete:
      operationId: removePolicy
      summary: Remove it
      tags: [operator]
      responses: *done

  /v1/policy/explain:
    post:
      operationId: explain
      summary: What each level says to one action, which is not done
      requestBody:
        required: true
        content:
          application/json:
            schema:
              description: Any of the first three, and just one of the rest.
              type: object
              properties:
                tenant: {type: string, description: For an operator}
                sandbox: {type: string, description: Judge by the levels of this running sandbox}
                policy: {type: [object, string], description: A further level}
                argv: {type: array, minItems: 1, items: {type: string}}
                script: {type: string}
                code: {const: true}
                terminal: {const: true}
                stdin: {const: true}
                port: {type: integer, minimum: 1, maximum: 65535}
                read: {type: string}
                write: {type: string}
                host: {type: string, description: "[METHOD ]HOST[:PORT][/PATH]"}
                template: {type: string}
                secret: {type: string}
                read_volume: {type: string}
                write_volume: {type: string}
      responses:
        "200":
          description: The strictest answer, and each level's
          content:
            application/json:
              schema:
                type: object
                required: [verdict, rule, levels]
                properties:
                  verdict: {enum: [allow, ask, deny]}
                  rule: *maybeText
                  action: {type: object, description: As it was judged; absent for a name}
                  levels:
                    type: array
                    items:
                      type: object
                      required: [level, name, verdict, rule]
                      properties:
                        level: {enum: [node, tenant, key, sandbox]}
                        name: *maybeText
                        verdict: {enum: [allow, ask, deny]}
                        rule: *maybeText
        default: *error

  /v1/node/config:
    get:
      operationId: getConfig
      summary: The configuration in force
      tags: &operator [operator]
      responses:
        "200":
          description: Its text
          content:
            application/json:
              schema:
                type: object
                required: [config, id, source, on_trial]
                properties: {config: &text {type: string}, id: *text, source: *text, on_trial: &flag {type: boolean}}
        default: *error
    put:
      operationId: applyConfig
      summary: Put a configuration on trial
      tags: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [config]
              properties:
                config: *text
                revert_after_s: {type: integer, minimum: 5, maximum: 3600, default: 60}
                dry_run: *flag
      responses:
        "200":
          description: It fits the machine
          content:
            application/json:
              schema:
                type: object
                required: [id, revert_after_s, reboot_needed]
                properties: {id: *text, revert_after_s: &count {type: integer}, reboot_needed: *flag}
        default: *error

  /v1/node/config/confirm:
    post:
      operationId: confirmConfig
      summary: Keep the configuration that is on trial
      tags: *operator
      requestBody:
        required: true
        content: &configId {application/json: {schema: {type: object, required: [id], properties: {id: *text}}}}
      responses: {"200": {description: It is kept, content: *configId}, default: *error}

  /v1/node/certificate:
    get:
      operationId: getCertificate
      summary: The node's certificate, and a signing request for its key
      tags: *operator
      responses:
        "200":
          description: Both as PEM
          content:
            application/json:
              schema:
                type: object
                required: [certificate, request, fingerprint]
                properties: {certificate: *text, request: *text, fingerprint: *text}
        default: *error
    put:
      operationId: setCertificate
      summary: Replace the node's certificate
      tags: *operator
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [certificate], properties: {certificate: *text}}}
      responses:
        "200":
          description: New connections get it
          content:
            application/json:
              schema:
                type: object
                required: [not_after]
                properties: {not_after: &time {type: string, format: date-time}}
        default: *error

  /v1/node/revocations:
    get:
      operationId: listRevocations
      summary: The revoked certificates
      tags: *operator
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [revocations]
                properties:
                  revocations:
                    type: array
                    items: {type: object, required: [serial, issuer], properties: {serial: *text, issuer: *text}}
        default: *error
    post:
      operationId: revoke
      summary: Revoke by certificate, serial number or revocation list
      tags: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, properties: {certificate: *text, serial: *text, issuer: *text, crl: *text}}
      responses:
        "200":
          description: How many were new
          content: {application/json: {schema: {type: object, required: [added], properties: {added: *count}}}}
        default: *error

  /v1/node/reboot:
    post:
      operationId: reboot
      summary: End every sandbox, and restart
      tags: *operator
      responses: &goingDown
        "200": {description: It is about to, content: {application/json: {schema: {type: object, properties: {}}}}}
        default: *error

  /v1/node/poweroff:
    post:
      operationId: powerOff
      summary: End every sandbox, and power off
      tags: *operator
      responses: *goingDown

  /v1/node/unlock:
    post:
      operationId: unlock
      summary: Give the node the key of its encrypted state, or check that key
      tags: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [key], properties: {key: *text, first: *flag}}
      responses: &keyTaken
        "200": {description: The key is right, content: {application/json: {schema: {type: object, properties: {}}}}}
        default: *error

  /v1/node/disk-key:
    put:
      operationId: changeDiskKey
      summary: Change the key of the encrypted state
      tags: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [key, new_key], properties: {key: *text, new_key: *text}}
      responses: *keyTaken

  /v1/node/selftest:
    post:
      operationId: beginSelftest
      summary: Bake the self-test's template afresh
      tags: *operator
      responses:
        "200":
          description: It is baking
          content: {application/json: {schema: {type: object, required: [template], properties: {template: *text}}}}
        default: *error

  /v1/node/drain:
    get:
      operationId: getDrain
      summary: What still runs, and what could not be paused
      tags: *operator
      responses: &drain
        "200":
          description: The drain as it is now
          content:
            application/json:
              schema:
                type: object
                required: [draining, drained, ordered, runs, sandboxes, builds, to_resume, unpausable, obstacles]
                properties:
                  draining: *flag
                  drained: *flag
                  ordered: *flag
                  runs: *count
                  sandboxes: *count
                  builds: *count
                  to_resume: *count
                  unpausable: *count
                  obstacles:
                    type: array
                    items: {type: object, properties: {sandbox: *text, tenant: *text, reason: *text}}
        default: *error
    post:
      operationId: drain
      summary: Take no new work, and pause the sandboxes that run
      tags: *operator
      responses: *drain
    delete:
      operationId: endDrain
      summary: Take work again, and resume what the drain paused
      tags: *operator
      responses: *drain

  /v1/node/update:
    put:
      operationId: writeUpdate
      summary: Check a signed update file, and write it to the other system slot
      tags: *operator
      parameters:
        - {name: older, in: query, description: "The file's version, if that is older", schema: *text}
      requestBody:
        required: true
        content: {application/octet-stream: {}}
      responses: &otherSlot
        "200":
          description: What the other slot holds; for a start or a rollback, with its number in `last_update`
          content:
            application/json:
              schema:
                type: object
                properties: {slot: *text, version: *text, build: *text, number: *count, called_off: *flag}
        default: *error

  /v1/node/update/start:
    post:
      operationId: startUpdate
      summary: Drain, and reboot into what was written, on trial
      tags: *operator
      requestBody: &updateOrder
        content:
          application/json:
            schema:
              type: object
              properties:
                force: *flag
                drain_s: {type: integer, minimum: 1, maximum: 86400, default: 600}
                trial_s: {type: integer, minimum: 10, maximum: 86400, default: 1200}
      responses: *otherSlot

  /v1/node/rollback:
    post:
      operationId: rollBackNode
      summary: The same for the system that was in use before; or call off an update in progress
      tags: *operator
      requestBody: *updateOrder
      responses: *otherSlot

  /v1/node/logs:
    get:
      operationId: getNodeLogs
      summary: A page of the node's log
      tags: *operator
      parameters:
        - {name: boot, in: query, schema: {enum: [current, previous], default: current}}
        - {name: after, in: query, schema: *count}
      responses:
        "200":
          description: Empty only at the log's end
          content:
            application/json:
              schema:
                type: object
                required: [lines, next]
                properties: {lines: &texts {type: array, items: {type: string}}, next: *count}
        default: *error

  /v1/node/support:
    get:
      operationId: getSupportBundle
      summary: All that a bug report needs
      tags: *operator
      responses:
        "200":
          description: Names and texts
          content: {application/json: {schema: {type: object, required: [files], properties: {files: *strings}}}}
        default: *error

  /v1/audit:
    get:
      operationId: readAudit
      summary: A page of the audit log, for an auditor or an operator
      parameters:
        - {name: after, in: query, description: The next of the last reply, schema: *count}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 10000, default: 1000}}
        - {name: wait_ms, in: query, schema: {type: integer, maximum: 50000}}
        - {name: tenant, in: query, schema: {type: string}}
        - {name: task, in: query, schema: {type: string}}
        - {name: sandbox, in: query, schema: {type: string}}
        - {name: action, in: query, schema: {type: string}}
        - {name: outcome, in: query, schema: {type: string}}
        - {name: key, in: query, schema: {type: string}}
        - {name: approval, in: query, schema: {type: string}}
      responses:
        "200":
          description: The records, oldest first, as docs/audit.md has them
          content:
            application/json:
              schema:
                type: object
                required: [records, next, more, dropped]
                properties:
                  records: {type: array, items: {type: object, required: [v, seq, time, action, outcome, hash]}}
                  next: *count
                  more: {type: boolean}
                  dropped: *count
        default: *error

  /v1/audit/verify:
    get:
      operationId: verifyAudit
      summary: Check the audit log's chain, for an auditor or an operator
      parameters:
        - {name: expect, in: query, description: "SEQ:HASH of a record that must still be there", schema: {type: string}}
      responses:
        "200":
          description: What was found
          content:
            application/json:
              schema:
                type: object
                required: [intact, records, first, last, hash, torn_lines, fault_count, faults]
                properties:
                  intact: {type: boolean}
                  records: *count
                  first: *count
                  last: *count
                  hash: {type: string}
                  torn_lines: *count
                  fault_count: *count
                  faults: *texts
        default: *error

  /v1/keys:
    get:
      operationId: listKeys
      summary: The minted keys that are in force, by id
      parameters: [*tenant, {name: after, in: query, description: The next of the page before, schema: *text}]
      responses: &keyPage
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [keys, next]
                properties:
                  keys: {type: array, items: &key {$ref: "#/components/schemas/Key"}}
                  next: *maybeText
        default: *error
    post:
      operationId: mintKey
      summary: Mint a short-lived key with less authority
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                policy: *ownPolicy
                ttl_ms: &keyLife {type: integer, minimum: 1000, maximum: 2592000000}
                name: *text
      responses:
        "201": {description: "The key, with its text", content: {application/json: {schema: *key}}}
        default: *error

  /v1/keys/{name}:
    parameters: [&keyId {name: name, in: path, required: true, description: The key's id, schema: *text}]
    get:
      operationId: getKey
      summary: One key, with its policy
      parameters: [*tenant]
      responses:
        "200": {description: The key, content: {application/json: {schema: *key}}}
        default: *error
    delete:
      operationId: revokeKey
      summary: Revoke it and the keys below it, and end their sandboxes
      parameters:
        - *tenant
        - {name: remember, in: query, description: It holds even if the node has no such key yet, schema: *off}
      responses:
        "204": {description: It is revoked}
        default: *error
    put:
      operationId: copyKey
      summary: Take a key that another node has
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [record]
              properties:
                record: *text
                key: {type: string, description: "Its text, which only an operator may leave out"}
      responses:
        "200": {description: The key, content: {application/json: {schema: *key}}}
        default: *error

  /v1/keys/{name}/record:
    parameters: [*keyId]
    get:
      operationId: getKeyRecord
      summary: What another node needs to take the key
      parameters: [*tenant]
      responses:
        "200":
          description: It has the key's digest, and not its text
          content: {application/json: {schema: {type: object, required: [record], properties: {record: *text}}}}
        default: *error

  /v1/revoked-keys:
    get:
      operationId: listRevokedKeys
      summary: The keys that the node will not take again
      parameters: [*tenant]
      responses:
        "200":
          description: Their ids
          content: {application/json: {schema: {type: object, required: [revoked], properties: {revoked: *texts}}}}
        default: *error

  /v1/node/keys:
    get:
      operationId: listAllKeys
      summary: Every tenant's minted keys, for an operator
      parameters: [*afterPage]
      responses: *keyPage

  /v1/node/items:
    get:
      operationId: listItems
      summary: What every tenant has stored, oldest first, for an operator
      parameters: [*afterPage]
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Item"}}
                  next: *maybeText
        default: *error

  /v1/node/items/{name}:
    parameters: [&itemId {name: name, in: path, required: true, description: Its `item` in the list, schema: *text}]
    get: {operationId: copyItemOut, summary: An archive with the item's whole record, responses: *archive}
    put:
      operationId: copyItemIn
      summary: Store such an archive, with its ids and tokens
      parameters:
        - {name: tenant, in: query, required: true, description: Whose it is, schema: *text}
        - {name: from, in: query, description: The node that it is arriving from, schema: *text}
        - {name: ticket, in: query, description: Goes with from, schema: &ticketNumber {type: integer, minimum: 1}}
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "201":
          description: What was stored
          content: {application/json: {schema: {anyOf: [*save, {$ref: "#/components/schemas/Volume"}]}}}
        default: *error
    delete:
      operationId: discardItem
      summary: Remove an item that has left, or a copy that is arriving
      parameters: [&ticket {name: ticket, in: query, required: true, description: Of the move, schema: *ticketNumber}]
      responses: *done

  /v1/node/items/{name}/transit:
    parameters: [*itemId]
    post:
      operationId: markItem
      summary: Take an item to the next stage of a move
      parameters:
        - *ticket
        - {name: stage, in: query, required: true, schema: {enum: [leaving, left, settled]}}
        - {name: to, in: query, description: The node that it is leaving for, schema: *text}
        - {name: resume_ms, in: query, description: A sandbox that settles is resumed for so long, schema: *count}
      responses: *done

  /v1/plans:
    post:
      operationId: submitPlan
      summary: A verdict for each intended step, and perhaps a key that allows just those
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [steps]
              properties:
                steps: {type: array, minItems: 1, maxItems: 256, items: &planStep {$ref: "#/components/schemas/PlanStep"}}
                mint: *flag
                ttl_ms: *keyLife
                name: *text
      responses:
        "200": &plan
          description: The verdicts; 201 with a key
          content:
            application/json:
              schema:
                type: object
                required: [verdict, steps, approval, key]
                properties:
                  verdict: &planVerdict {enum: [allow, ask, deny]}
                  steps: {type: array, items: *planStep}
                  approval: *maybeText
                  key: {oneOf: [*key, {type: "null"}]}
        "201": *plan
        default: *error

  /v1/approvals:
    get:
      operationId: listApprovals
      summary: What waits for an approver, oldest first
      parameters:
        - *tenant
        - {name: all, in: query, description: Also those that are no longer pending, schema: *flag}
        - {name: after, in: query, description: The next of the page before, schema: *text}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [approvals, next]
                properties:
                  approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
                  next: {type: [string, "null"]}
        default: *error

  /v1/approvals/{name}:
    parameters: &approvalId [{name: name, in: path, required: true, description: Its id, schema: *text}]
    get:
      operationId: getApproval
      summary: Describe an approval
      responses: &approval
        "200": {description: The approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: *error

  /v1/approvals/{name}/approve:
    parameters: *approvalId
    post:
      operationId: approve
      summary: Let somebody else's held action go ahead, once
      requestBody: &approvalAnswer
        content:
          application/json:
            schema: {type: object, properties: {comment: {type: string, description: Up to 256 bytes}}}
      responses: *approval

  /v1/approvals/{name}/deny:
    parameters: *approvalId
    post:
      operationId: deny
      summary: Refuse somebody else's held action
      requestBody: *approvalAnswer
      responses: *approval

tags:
  - {name: operator, description: "These need a certificate whose OU is operator."}

components:
  securitySchemes:
    certificate: {type: mutualTLS, description: "O is the tenant, OU the role and CN the holder."}
    key: {type: apiKey, in: header, name: X-API-Key, description: "A minted key, whose authority replaces the certificate's."}

  parameters:
    id: {name: id, in: path, required: true, schema: *text}
    pid: {name: pid, in: path, required: true, schema: *count}
    port: {name: port, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
    path: {name: path, in: query, required: true, description: Relative ones start at the account's home, schema: *text}
    user: {name: user, in: query, description: The account that owns what is made, schema: *text}

  responses:
    Error:
      description: A refusal or a failure
      headers:
        Retry-After: {description: Seconds; only if waiting can help, schema: *count}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Sandbox: {description: The sandbox, content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}}
    Entry: {description: The file, content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}}

  schemas:
    Key:
      type: object
      required: [id, name, tenant, minter, parent, task, plan, created_at, expires_at]
      properties:
        id: *text
        key: {type: string, description: Only when it is minted}
        name: *maybeText
        tenant: *text
        minter: *maybeText
        parent: *maybeText
        task: *maybeText
        plan: *flag
        created_at: *time
        expires_at: *time
        policy: {type: object, additionalProperties: true}

    Item:
      type: object
      description: It also has the fields of a volume or of a save, but no token.
      required: [item, kind, tenant, id, name, created_at, stored_bytes, problem, volumes, resume_ms, stamp, transit]
      properties:
        item: {type: string, description: "Its id on the disk, which a paused sandbox's own id is not"}
        kind: {enum: [sandbox, checkpoint, volume, template]}
        tenant: *maybeText
        id: *text
        name: *maybeText
        created_at: *time
        stored_bytes: *count
        problem: *maybeText
        size_bytes: *count
        generation: *count
        writer: *maybeText
        labels: *texts
        sandbox: *maybeText
        template: *maybeText
        disk_only: *flag
        volumes: {type: array, items: *text, description: The ids of those that a paused sandbox mounts}
        resume_ms: {type: integer, description: "Of a sandbox that the drain paused, the time that it had left; else 0"}
        stamp: {type: [string, "null"], description: "It changes with the item, and is null while that is being written"}
        transit:
          type: [object, "null"]
          properties:
            stage: {enum: [leaving, left, arriving]}
            node: *maybeText
            ticket: *ticketNumber

    PlanStep:
      type: object
      description: It has one of the first eight. Only a reply has verdict and rule.
      properties:
        command: {oneOf: [*text, *texts]}
        read: *text
        write: *text
        host: *text
        template: *text
        secret: *text
        read_volume: *text
        write_volume: *text
        cwd: *text
        user: *text
        verdict: *planVerdict
        rule: *maybeText

    Error:
      type: object
      required: [code, message]
      properties: {code: &code {$ref: "#/components/schemas/ErrorCode"}, message: *text}

    Approval:
      type: object
      required: [id, state, tenant, sandbox, task, asker, maker, key, guest, rule, labels, deed, context, asked_at, expires_at, answer, digest]
      properties:
        id: *text
        state: {enum: [pending, approved, denied, used, expired, withdrawn]}
        tenant: *text
        sandbox: {type: [string, "null"], description: Null for a run or a plan}
        task: {type: [string, "null"]}
        asker: &approvalParty {type: [object, "null"], properties: {tenant: *text, name: *text}}
        maker: *approvalParty
        key: {type: [string, "null"], description: That made the sandbox}
        guest: {type: [string, "null"], description: "The sandbox that asks, for its child"}
        rule: *text
        labels: *texts
        deed:
          type: object
          description: The exact action. It is the asker's text, so escape it before you show it.
          required: [kind]
          properties:
            kind: {enum: [command, script, code, terminal, input, port, read, write, connect, plan]}
            argv: *texts
            language: *text
            code: *text
            host: *text
            port: *count
            method: *text
            path: *text
            paths: *texts
            user: *text
            cwd: *text
            env: *texts
            stdin: *flag
            files: *texts
            collect: *texts
            contents: {type: string, description: A digest of its input and files}
        context: {type: [object, "null"], description: "What else it is bound to: a run's template and network, a plan's steps, a connection's labels"}
        asked_at: *time
        expires_at: *time
        answer: {type: [object, "null"], properties: {by: *approvalParty, comment: {type: [string, "null"]}}}
        digest: *text

    ErrorCode:
      description: A later release may add others.
      enum: [
        audit_unavailable, bad_http, bad_key, bad_range, bad_token, build_not_found, certificate_expired,
        certificate_revoked, checkpoint_not_found, conflict, damaged, denied, disk_full, draining, exists, forbidden,
        headers_too_large, invalid_json, invalid_request, item_not_found, locked, method_not_allowed, missing, no_space,
        node_failed, not_approved, not_found, not_ready, not_supported, other_cpu, over_quota, over_share,
        overloaded, policy_denied, pool_full, port_closed, port_failed, request_timeout, sandbox_busy,
        sandbox_failed, sandbox_not_found, sandbox_paused, secret_not_found, storage_failed, template_not_found,
        too_large, too_often, unknown_field, unknown_user, volume_not_found, wrong_key,
      ]

    Base64: {type: object, required: [base64], properties: {base64: *text}}
    Bytes: {oneOf: [*text, &base64 {$ref: "#/components/schemas/Base64"}]}

    Secret:
      description: One that is damaged has only its name.
      type: object
      required: [name, damaged]
      properties:
        name: *text
        id: *text
        version: *count
        hosts: *texts
        header: {type: [string, "null"]}
        aws_role: {type: [string, "null"]}
        created_at: {type: string, format: date-time}
        updated_at: {type: string, format: date-time}
        expires_at: {type: [string, "null"], format: date-time}
        metadata: *strings
        managed: *flag
        damaged: *flag

    Volume:
      type: object
      required: [kind, id, name, created_at, size_bytes, stored_bytes, generation, writer, problem]
      properties:
        kind: {const: volume}
        id: *text
        name: {type: [string, "null"]}
        created_at: {type: string, format: date-time}
        size_bytes: *count
        stored_bytes: *count
        generation: *count
        writer: {type: [string, "null"]}
        labels: &labels {type: array, items: {enum: [private, untrusted]}}
        problem: {type: [string, "null"]}
        token: {type: string, description: Only from a create and a get}

    TemplateVersion:
      type: object
      required: [name, version, owner, tags, cpus, memory_bytes, disk_bytes, warm, created_at, root_bytes, problem]
      properties:
        name: *text
        version: {type: [string, "null"], description: The id of the build that made it}
        owner: {enum: [tenant, shared, node]}
        tags: *texts
        cpus: *count
        memory_bytes: *count
        disk_bytes: *count
        warm: *count
        created_at: {type: [string, "null"], format: date-time}
        root_bytes: *count
        problem: {type: [string, "null"]}

    BuildSource:
      oneOf:
        - type: object
          required: [image]
          properties: {image: *text, username: *text, password: *text, ca: *text, plain_http: *off, pull: *off}
        - {type: object, required: [archive], properties: {archive: *text, reference: *text}}
        - {type: object, required: [template], properties: {template: *text}}
        - {type: object, required: [root, settings], properties: {root: *text, settings: *text}}
        - {type: object, required: [scratch], properties: {scratch: {const: true}}}

    BuildStep:
      type: object
      required: [type]
      properties:
        type: {enum: [RUN, COPY, ENV, ARG, USER, WORKDIR]}
        line: *count
        force: *off
        command: {type: string, description: RUN}
        argv: {type: array, items: *text, description: "RUN, in place of command"}
        user: {type: string, description: RUN}
        upload: &ofCopy {type: string, description: COPY}
        sources: {type: array, items: *text, description: COPY}
        destination: *ofCopy
        owner: *ofCopy
        mode: *ofCopy
        values:
          description: ENV and ARG; pairs of a name and a value
          type: array
          items: {type: array, minItems: 2, maxItems: 2, items: {type: [string, "null"]}}
        name: {type: string, description: USER}
        path: {type: string, description: WORKDIR}

    Build:
      type: object
      required: [id, name, tags, state, version, problem, step]
      properties:
        id: *text
        name: *text
        tags: *texts
        state: {enum: [waiting, running, ready, failed]}
        version: {type: [string, "null"]}
        problem: {type: [string, "null"]}
        step: {type: [integer, "null"], description: Where it failed}
        log:
          description: Only from a get, as is next
          type: array
          items:
            type: object
            required: [time, level, step, text]
            properties:
              time: {type: string, format: date-time}
              level: {enum: [debug, info, warn, error]}
              step: *count
              text: *text
        next: *count

    MountsRequest:
      type: array
      maxItems: 8
      items:
        type: object
        required: [name, path]
        properties: {name: *text, path: *text, mode: &mountMode {enum: [writable, read-only, layered]}}

    Limits:
      description: In a request, one that is left out is the node's. In a reply, null is no limit.
      type: object
      properties:
        connections: {type: integer, minimum: 1, maximum: 256}
        opens_per_second: {type: integer, minimum: 1}
        bytes_per_second: &byteLimit {type: [integer, "null"], minimum: 1}
        bytes_out: *byteLimit

    NetworkRequest:
      description: Without allow, it gets the node's default grant.
      type: object
      properties: {allow: *rules, limits: *limits}

    SecretsRequest:
      type: array
      maxItems: 64
      items:
        oneOf:
          - {type: string, description: The name of a stored secret}
          - type: object
            description: With a value and hosts it is this sandbox's own, and otherwise a stored one.
            required: [name]
            properties:
              name: *text
              variable: *text
              value: *text
              hosts: *rules
              header: {type: string, default: Authorization}
              expires_at: {type: string, format: date-time}

    Network:
      type: object
      required: [allow, limits, secrets]
      properties:
        allow: *texts
        default: {description: What preset:default stands for, type: array, items: *text}
        limits: *limits
        secrets:
          type: array
          items:
            type: object
            required: [name, variable, stored]
            properties:
              name: *text
              variable: *text
              stored: *flag
              hosts: *texts
              header: *text
              expires_at: {type: string, format: date-time}
        deny: {description: E2B's denyOut, type: array, items: *text}
        proxy: {description: The address of E2B's egressProxy, type: string}
        rules: {description: "E2B's rules, without literal values", type: object, additionalProperties: true}

    TerminalSize:
      type: object
      properties: {cols: &side {type: integer, minimum: 0, maximum: 65535}, rows: *side}

    RunRequest:
      description: Give either argv, or code and language.
      type: object
      properties:
        template: *text
        timeout_ms: {type: integer, minimum: 1, maximum: 86400000, default: 60000}
        argv: *texts
        code: *text
        language: &language {enum: [python, javascript, sh]}
        stdin: *bytes
        env: *strings
        files: &files
          type: object
          additionalProperties:
            oneOf: [*text, {type: object, properties: {text: *text, base64: *text, mode: *mode}}]
        collect: *texts
        max_output_bytes: &maxOutput {type: integer, minimum: 0, maximum: 16777216, default: 1048576}
        output_encoding: *encoding
        user: *text
        cwd: *text
        network: *network
        secrets: *secrets
        volumes: *volumes
        policy: *ownPolicy

    ExecRequest:
      description: Give either argv, or code and language.
      type: object
      properties:
        timeout_ms: {type: integer, minimum: 0, maximum: 86400000, description: "0 for none. 60000, or none in the background, if absent."}
        tag: *text
        background: *flag
        terminal: *size
        argv: *texts
        code: *text
        language: *language
        stdin: *bytes
        env: *strings
        files: *files
        collect: *texts
        max_output_bytes: *maxOutput
        output_encoding: *encoding
        user: *text
        cwd: *text

    InputLine:
      description: Any line but the first. A run takes only stdin.
      type: object
      properties: {stdin: *bytes, resize: *size, signal: *signal}

    Started:
      type: object
      required: [sandbox_id, template, start, pid]
      properties:
        sandbox_id: *text
        template: *text
        start: &start {enum: [warm, restore, boot, running]}
        pid: *count

    Result:
      type: object
      required: [
        sandbox_id, template, start, exit_code, signal, timed_out, oom_killed, stdout, stderr,
        truncated, stdout_omitted_bytes, stderr_omitted_bytes, files, collect_errors, denied,
        denied_omitted, unreachable, timings,
      ]
      properties:
        sandbox_id: *text
        template: *text
        start: *start
        pid: *count
        exit_code: &maybe {type: [integer, "null"]}
        signal: *maybe
        timed_out: *flag
        oom_killed: *flag
        stdout: *text
        stderr: *text
        truncated: *flag
        stdout_omitted_bytes: *count
        stderr_omitted_bytes: *count
        files: {type: object, additionalProperties: *bytes}
        results: &richResults
          description: Only for a run of Python code in a template that has an interpreter.
          type: array
          maxItems: 1000
          items:
            type: object
            properties:
              is_main_result: *flag
              text: *text
              html: *text
              markdown: *text
              latex: *text
              svg: *text
              javascript: *text
              png: &encoded {type: string, contentEncoding: base64}
              jpeg: *encoded
              pdf: *encoded
              json: {}
              data: {type: object}
              chart: {type: object}
              extra: {type: object}
        collect_errors: &collectErrors
          type: array
          items: {type: object, required: [path, message], properties: {path: *text, message: *text}}
        denied: &denied
          type: array
          maxItems: 64
          items: &denial
            type: object
            required: [host, reason, count]
            properties: {host: *text, port: *count, reason: *text, count: *count}
        denied_omitted: *count
        unreachable: &unreachable {type: array, maxItems: 16, items: *denial}
        timings: &timings
          type: object
          required: [queue_ms, run_ms, total_ms]
          properties: {queue_ms: &number {type: number}, run_ms: *number, total_ms: *number}

    OutputLine:
      oneOf:
        - type: object
          required: [type, sandbox_id, template, start]
          properties:
            type: {const: start}
            sandbox_id: *text
            template: *text
            start: *start
            pid: *count
            stdout_offset: *count
            stderr_offset: *count
        - {type: object, required: [type, data], properties: {type: {enum: [stdout, stderr]}, data: *text}}
        - type: object
          required: [type, host, reason]
          properties: {type: {enum: [denied, unreachable]}, host: *text, port: *count, reason: *text}
        - type: object
          required: [type, path, mode, content]
          properties: {type: {const: file}, path: *text, mode: *mode, content: *bytes}
        - type: object
          required: [type, exit_code, signal, timed_out, oom_killed]
          properties:
            type: {const: result}
            sandbox_id: *text
            template: *text
            start: *start
            pid: *count
            exit_code: *maybe
            signal: *maybe
            timed_out: *flag
            oom_killed: *flag
            truncated: *flag
            stdout_omitted_bytes: *count
            stderr_omitted_bytes: *count
            results: *richResults
            collect_errors: *collectErrors
            denied: *denied
            denied_omitted: *count
            unreachable: *unreachable
            timings: *timings
        - &errorLine {$ref: "#/components/schemas/ErrorLine"}

    ErrorLine:
      type: object
      required: [type, code, message]
      properties: {type: {const: error}, code: *code, message: *text}

    Sandbox:
      type: object
      required: [id, template, state, started_at, ends_at, cpus, memory_bytes, disk_bytes, metadata, private]
      properties:
        id: *text
        template: *text
        state: *state
        started_at: *time
        ends_at: *time
        cpus: *count
        memory_bytes: *count
        disk_bytes: *count
        metadata: *strings
        private: *flag
        labels: *labels
        volumes:
          type: array
          items:
            type: object
            required: [name, id, path, mode, generation]
            properties: {name: *text, id: *text, path: *text, mode: *mountMode, generation: *count}
        on_timeout: *onTimeout
        auto_resume: *flag
        retention_ms: *maybe
        expires_at: {type: [string, "null"], format: date-time, description: When a paused one will be removed}
        resumed: {type: boolean, description: Only in the reply to a resume}
        access_token: {type: string, description: Not in lists}
        traffic_token: {type: string, description: Not in lists}

    Save:
      description: A checkpoint, or a paused sandbox that has been imported
      type: object
      required: [kind, id, name, sandbox, template, disk_only, created_at, stored_bytes, problem]
      properties:
        kind: {enum: [checkpoint, sandbox]}
        id: *text
        name: *maybeText
        sandbox: *maybeText
        template: *maybeText
        disk_only: *flag
        created_at: *time
        stored_bytes: *count
        problem: *maybeText

    Usage:
      type: object
      required: [tenant, quota_bytes, charged_bytes, paused, checkpoints, volumes, templates, layers, uploads]
      properties:
        tenant: *text
        quota_bytes: *maybe
        charged_bytes: *count
        paused: &share {type: object, required: [count, stored_bytes], properties: {count: *count, stored_bytes: *count}}
        checkpoints: *share
        volumes: *share
        templates: *share
        layers: *share
        uploads: *share

    Sample:
      type: object
      required: [
        time, cpus, cpu_used_percent, memory_bytes, memory_used_bytes, memory_cache_bytes, disk_bytes,
        disk_used_bytes,
      ]
      properties:
        time: *time
        cpus: *count
        cpu_used_percent: *number
        memory_bytes: *count
        memory_used_bytes: *count
        memory_cache_bytes: *count
        disk_bytes: *count
        disk_used_bytes: *count

    LogEntry:
      type: object
      required: [seq, time, kind, pid, text]
      properties: {seq: *count, time: *time, kind: {enum: [event, warning, stdout, stderr]}, pid: *maybe, text: *text}

    Process:
      type: object
      required: [pid, tag, argv, env, user, cwd, terminal, started_at]
      properties:
        pid: *count
        tag: {type: [string, "null"]}
        argv: *texts
        env: *strings
        user: *text
        cwd: *text
        terminal: *flag
        started_at: *time

    Entry:
      type: object
      required: [name, path, type, size, mode, owner, group, modified_at]
      properties:
        name: *text
        path: *text
        type: {enum: [file, directory, symlink, other]}
        size: *count
        mode: *mode
        owner: *text
        group: *text
        modified_at: *time
        target: *text
        raw_name: *base64
        raw_target: *base64
        metadata: *strings

    WatchLine:
      oneOf:
        - {type: object, required: [type], properties: {type: {enum: [start, keepalive]}}}
        - type: object
          required: [type, name]
          properties: {type: {enum: [create, write, remove, rename, chmod]}, name: *text, raw_name: *base64}
        - *errorLine

    Slots:
      type: object
      required: [warming, warm, busy, ending]
      properties: {warming: *count, warm: *count, busy: *count, ending: *count}

    Node:
      type: object
      required: [
        version, name, ready, warnings, time_ms, uptime_ms, default_template, queued, queue_timeout_ms, pool,
        slots, templates, identity, config, network, state, machine,
      ]
      properties:
        version: *text
        name: *text
        ready: *flag
        draining: *flag
        drained: *flag
        to_resume: *count
        system:
          type: object
          required: [slot, phase, other_was_in_use]
          properties:
            slot: {enum: [a, b]}
            phase: {enum: [idle, writing, draining, on_trial]}
            left_ms: *count
            running: &release {type: object, properties: {version: *text, build: *text}}
            other: *release
            other_was_in_use: *flag
            last_update:
              type: object
              properties:
                number: *count
                version: *text
                outcome: {enum: [undecided, confirmed, reverted, abandoned]}
                reason: *text
        problem: *text
        warnings: *texts
        time_ms: *count
        uptime_ms: *count
        default_template: *text
        queued: *count
        queue_timeout_ms: *count
        pool: {type: object, properties: {memory_bytes: *count, reserved_bytes: *count}}
        slots: &slots {$ref: "#/components/schemas/Slots"}
        from_saves: *slots
        from_user_templates: *slots
        templates:
          type: array
          items:
            type: object
            required: [name, state, cpus, memory_bytes, disk_bytes, warm_target, slots]
            properties:
              name: *text
              state: {enum: [baking, ready, failed]}
              error: *text
              cpus: *count
              memory_bytes: *count
              disk_bytes: *count
              warm_target: *count
              warm_extra: *count
              slots: *slots
        identity:
          type: object
          properties: {fingerprint: *text, enrolled: *flag, certificate_not_after: *time, ca_not_after: *time}
        config: {type: object, properties: {source: *text, on_trial: *flag, reboot_needed: *flag}}
        network:
          type: object
          properties:
            addresses: {type: array, items: {type: object, properties: {interface: *text, address: *text}}}
        state:
          type: object
          properties:
            disks: *count
            bytes: *count
            free_bytes: *count
            encrypted: *flag
            locked: *flag
            needs_first_key: *flag
            unlocking: *flag
        machine:
          type: object
          properties:
            cpu: *text
            cpus: *count
            memory_bytes: *count
            kernel: *text
            smt: *text
            watchdog: *text
            vulnerabilities: *strings
