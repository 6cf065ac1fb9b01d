apiVersion: v2
name: agent-reach
description: The registry and gateways of an Agent-Reach mesh, on a cluster from the official NATS chart
type: application
version: 0.1.0
appVersion: "0.1.0"
