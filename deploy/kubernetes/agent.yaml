# An agent with its sidecar as a native sidecar container (Kubernetes 1.29 or later).
apiVersion: v1
kind: ConfigMap
metadata:
  name: writer-manifest
data:
  agent.yaml: |
    agent_id: writer        # each pod gets an instance of its own
    group: content
    endpoint: http://127.0.0.1:7001/receive
    capabilities:
      - { name: summarize, idempotent: true }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: writer
spec:
  replicas: 2
  selector:
    matchLabels: { app: writer }
  template:
    metadata:
      labels: { app: writer }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the sidecar's --grace, which should be longer than a task.
      terminationGracePeriodSeconds: 70
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      initContainers:
        - name: sidecar
          image: agent-reach:0.1.0
          restartPolicy: Always
          args: [sidecar, /manifest/agent.yaml, --host=0.0.0.0, --port=7701, --grace=60s]
          env:
            - { name: NATS_URL, value: "tls://nats:4222" }
            - { name: NATS_CREDS, value: /creds/nats.creds }
            - { name: NATS_CA, value: /creds/ca.pem }
            - &token
              name: REACH_TOKEN
              valueFrom:
                secretKeyRef: { name: writer-token, key: token }
          ports:
            - { name: reach, containerPort: 7701 }
          # Not /readyz: that waits for the agent, which starts only after this probe has passed.
          startupProbe:
            httpGet: { path: /healthz, port: reach }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: reach }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: reach }
            timeoutSeconds: 5
          lifecycle:
            # Kubernetes signals a native sidecar only after the agent has gone. Hooks run at once, so this one
            # starts the graceful stop while the agent can still finish its work.
            preStop:
              exec: { command: [sh, -c, "kill -TERM 1"] }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # The agent's container never sees these credentials.
            - { name: creds, mountPath: /creds, readOnly: true }
            - { name: manifest, mountPath: /manifest, readOnly: true }
      containers:
        - name: agent
          image: your-agent:1.0
          env:
            - { name: REACH_SIDECAR_URL, value: "http://127.0.0.1:7701" }
            - *token
          lifecycle:
            # Keeps the agent up until its sidecar has finished. The image needs sh and wget.
            preStop:
              exec:
                command: [sh, -c, "while wget -q -O /dev/null http://127.0.0.1:7701/healthz; do sleep 0.2; done"]
      volumes:
        - name: creds
          secret: { secretName: writer-creds, defaultMode: 288 }
        - name: manifest
          configMap: { name: writer-manifest }
