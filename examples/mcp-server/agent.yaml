agent_id: warehouse:shop
mcp: node server.mjs
prefix: stock
allow: [check, reserve] # wipe stays out of the mesh
capabilities:
  - { name: stock.check, idempotent: true } # safe to repeat, unlike a reservation
