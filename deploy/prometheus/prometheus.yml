# A gateway's /metrics covers the whole mesh, so one target is enough. List every gateway to survive the loss of one.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: agent-reach
    authorization:
      # The file and the target are those of compose.yaml. Elsewhere, save the output of `agent-reach token`.
      credentials_file: /run/secrets/gateway_token
    static_configs:
      - targets: ["gateway:7700"]
