global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        # Put your Alertmanager's HOST:PORT here, and every rule reaches it.
        - targets: []

scrape_configs:
  - job_name: stream-detector
    static_configs:
      - targets: ["detector:9108"]
