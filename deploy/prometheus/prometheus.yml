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
  - job_name: stream-detector-console
    static_configs:
      - targets: ["console:9110"]
  - job_name: stream-detector-notify
    static_configs:
      - targets: ["notify:9109"]
