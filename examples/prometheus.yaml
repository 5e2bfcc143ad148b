# Scrapes `netcost demo`, and evaluates netcost's alerts. To see an incident's alert at
# http://localhost:9090/alerts, run this beside `netcost demo --incident path`:
#
#   prometheus --config.file=examples/prometheus.yaml --storage.tsdb.path="$(mktemp -d)" \
#     --web.listen-address=localhost:9090
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [../dashboards/netcost-rules.yaml]
scrape_configs:
  - job_name: netcost
    static_configs:
      - targets: [127.0.0.1:2020]
