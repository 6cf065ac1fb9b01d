image:
  # Build deploy/Dockerfile and push it where your cluster can pull it.
  repository: agent-reach
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

nats:
  # The official NATS chart's service, for a release named nats in this namespace.
  url: tls://nats:4222

# The registry's flags, such as {lease: 20s, retention: 30d}.
settings:
  replicas: 3

registry:
  replicas: 1
  # Holds nats.creds and ca.pem, from creds/registry in the mesh folder.
  credsSecret: reach-registry
  resources:
    requests: { cpu: 100m, memory: 128Mi }

gateway:
  replicas: 2
  credsSecret: reach-gateway
  # Its key `token` is the HTTP API's token, which carries operator rights.
  tokenSecret: reach-gateway-token
  port: 7700
  # How long open requests may go on after SIGTERM.
  graceSeconds: 25
  extraArgs: []
  resources:
    requests: { cpu: 250m, memory: 256Mi }
