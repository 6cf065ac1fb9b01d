# Values for the official NATS chart (nats/nats). The secret reach-nats is the nats/ folder that `agent-reach init` writes.
config:
  cluster:
    enabled: true
    replicas: 3
    routeURLs: { useFQDN: false }
    tls: &tls
      enabled: true
      secretName: reach-nats
      cert: server.pem
      key: server.key
  nats:
    tls: *tls
  jetstream:
    enabled: true
    fileStore:
      # The same as `init --storage`, on a volume with room to spare.
      maxSize: 10Gi
      pvc: { size: 12Gi }
    merge:
      sync_interval: always
  resolver:
    enabled: true
    merge: { type: full, interval: 10s }
  merge:
    accounts$include: ../nats-certs/nats/accounts.conf
    ping_interval: 10s
    ping_max: 3
tlsCA:
  enabled: true
  secretName: reach-nats
  key: ca.pem
container:
  image: { tag: 2.15-alpine }
natsBox:
  enabled: false
