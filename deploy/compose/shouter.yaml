agent_id: shouter:demo:01
endpoint: http://shouter:7001/
capabilities:
  - { name: shout, idempotent: true }
