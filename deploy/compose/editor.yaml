agent_id: editor:demo:01
endpoint: http://editor:7002/
capabilities:
  - { name: headline, idempotent: true }
