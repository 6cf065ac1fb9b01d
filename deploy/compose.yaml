# Three NATS nodes, the registry, a gateway, two agents with a sidecar each, Prometheus and Grafana.
# docs/deployment.md has the commands. Volume subpaths need Docker Engine 26 and Compose 2.26.
name: agent-reach

x-nats: &nats
  image: nats:2.15-alpine
  restart: unless-stopped
  depends_on: &after-init
    init: { condition: service_completed_successfully }
  # Lame-duck mode: members move to another node before this one stops.
  stop_signal: SIGUSR2
  stop_grace_period: 45s

x-nats-config:
  &nats-config { type: volume, source: mesh, target: /mesh/nats, read_only: true, volume: { subpath: nats } }

x-member: &member
  image: agent-reach
  pull_policy: never
  restart: unless-stopped
  depends_on: *after-init
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-connection: &connection
  NATS_URL: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
  NATS_CREDS: /creds/nats.creds
  NATS_CA: /creds/ca.pem

# Each member sees only its own credentials.
x-creds: &creds { type: volume, source: mesh, target: /creds, read_only: true }

x-agent: &agent
  image: node:24-slim
  user: node
  init: true
  restart: unless-stopped
  command: [node, /agent/agent.mjs]
  volumes: ["./compose:/agent:ro"]

services:
  init:
    image: agent-reach
    build: { context: .., dockerfile: deploy/Dockerfile }
    command:
      - init
      - --nodes=nats-1:4222,nats-2:4222,nats-3:4222
      - --tls
      - --store=/data
      - --agents=shouter:demo,editor:demo
    volumes: ["mesh:/mesh"]
    healthcheck: { disable: true }

  nats-1:
    <<: *nats
    command: [nats-server, --config, /mesh/nats/node-1.conf]
    volumes: [*nats-config, "nats-1:/data"]
  nats-2:
    <<: *nats
    command: [nats-server, --config, /mesh/nats/node-2.conf]
    volumes: [*nats-config, "nats-2:/data"]
  nats-3:
    <<: *nats
    command: [nats-server, --config, /mesh/nats/node-3.conf]
    volumes: [*nats-config, "nats-3:/data"]

  registry:
    <<: *member
    command: [registry, --replicas=3]
    environment: *connection
    volumes:
      - { <<: *creds, volume: { subpath: creds/registry } }
    # It serves no HTTP, and nothing waits on it.
    healthcheck: { disable: true }

  gateway:
    <<: *member
    command: [sidecar, --host=0.0.0.0, --port=7700]
    environment:
      <<: *connection
      HEALTH_PORT: "7700"
      REACH_TOKEN: ${GATEWAY_TOKEN:?see docs/deployment.md}
    volumes:
      - { <<: *creds, volume: { subpath: creds/gateway } }
    ports: ["127.0.0.1:7700:7700"]

  # Each agent is on a network that only its sidecar shares, and stops after it, so running work can finish.
  shouter-sidecar:
    <<: *member
    command: [sidecar, /agent/shouter.yaml, --host=0.0.0.0, --port=7701]
    depends_on: { <<: *after-init, shouter: { condition: service_started } }
    networks: [default, shouter]
    environment:
      <<: *connection
      HEALTH_PORT: "7701"
      REACH_REPORT_URL: http://shouter-sidecar:7701
      REACH_TOKEN: ${SHOUTER_TOKEN:?see docs/deployment.md}
    volumes:
      - { <<: *creds, volume: { subpath: creds/shouter_demo } }
      - ./compose:/agent:ro
  shouter:
    <<: *agent
    networks: [shouter]
    environment: { HOST: 0.0.0.0, PORT: "7001" }

  editor-sidecar:
    <<: *member
    command: [sidecar, /agent/editor.yaml, --host=0.0.0.0, --port=7702]
    depends_on: { <<: *after-init, editor: { condition: service_started } }
    networks: [default, editor]
    environment:
      <<: *connection
      HEALTH_PORT: "7702"
      REACH_REPORT_URL: http://editor-sidecar:7702
      REACH_TOKEN: ${EDITOR_TOKEN:?see docs/deployment.md}
    volumes:
      - { <<: *creds, volume: { subpath: creds/editor_demo } }
      - ./compose:/agent:ro
  editor:
    <<: *agent
    networks: [editor]
    environment:
      HOST: 0.0.0.0
      PORT: "7002"
      REACH_SIDECAR_URL: http://editor-sidecar:7702
      REACH_TOKEN: ${EDITOR_TOKEN}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [gateway_token]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/deployment.md}
    volumes: ["./grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    ports: ["127.0.0.1:3000:3000"]

networks:
  shouter:
  editor:

secrets:
  gateway_token: { environment: GATEWAY_TOKEN }

volumes:
  mesh:
  nats-1:
  nats-2:
  nats-3:
  prometheus:
  grafana:
