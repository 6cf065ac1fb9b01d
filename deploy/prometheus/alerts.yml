# Every gateway reports the whole mesh, so each query takes the maximum over gateways before it adds anything up.
groups:
  - name: agent-reach
    rules:
      - alert: AgentReachGatewayDown
        expr: |
          absent(reach_broker_up)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No gateway is being scraped, so the other alerts are blind."
          description: "Check that a gateway runs and that Prometheus has its token."
      - alert: AgentReachBrokerDown
        expr: |
          max(reach_broker_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No gateway can reach NATS. Calls and tasks have probably stopped."
          description: "Check the nats-server nodes, then run agent-reach doctor."
      - alert: AgentReachRegistryDown
        expr: |
          max(reach_registry_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The registry is down. Work goes on, but changes and cleaning do not."
          description: "Start agent-reach registry."
      - alert: AgentReachHighErrorRate
        expr: |
          sum by (capability) (max without (instance, pod) (rate(reach_requests_total{code!~"OK|CANCELLED|PREEMPTED"}[5m])))
          / sum by (capability) (max without (instance, pod) (rate(reach_requests_total[5m]))) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.capability }} fail."
          description: "Run agent-reach trace --state failed, and open one of the traces."
      - alert: AgentReachAgentEjected
        expr: |
          sum by (agent) (max without (instance, pod) (rate(reach_ejections_total[5m]))) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Callers keep ejecting {{ $labels.agent }}."
          description: "Run agent-reach trace --agent {{ $labels.agent }}, and read that agent's log."
      - alert: AgentReachUrgentTasksWaiting
        expr: |
          max without (instance, pod) (reach_queue_oldest_seconds{priority=~"8|9|10"}) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A task of priority {{ $labels.priority }} has waited {{ $value | humanizeDuration }}."
          description: "Add capacity, or declare long low-priority work preemptible."
      - alert: AgentReachTasksWaiting
        expr: |
          max without (instance, pod) (reach_queue_oldest_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A task of priority {{ $labels.priority }} has waited {{ $value | humanizeDuration }}."
          description: "Run agent-reach task list --state routing, and add replicas for that capability."
      - alert: AgentReachPoolStalled
        expr: |
          max(reach_stalled_pools) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Tasks wait for a pool in which no agent takes work."
          description: "Run agent-reach agents, and start or resume the agent that is missing."
      - alert: AgentReachAgentSaturated
        expr: |
          max without (instance, pod) (reach_busy_slots) / max without (instance, pod) (reach_slots) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} has had almost every slot busy for 15 minutes."
          description: "Add a replica, or raise its capacity."
      - alert: AgentReachStorageFilling
        expr: |
          max(reach_storage_used_bytes) / max(reach_storage_limit_bytes > 0) > 0.7
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Storage is {{ $value | humanizePercentage }} full. New tasks are refused from 80%."
          description: "Give the broker more room, or shorten the retention."
