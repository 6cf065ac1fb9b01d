apiVersion: 1
providers:
  - name: agent-reach
    type: file
    options:
      # deploy/grafana is mounted as the provisioning folder.
      path: /etc/grafana/provisioning/dashboards
