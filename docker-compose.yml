# `docker compose up` streams a simulated plant to the console at http://127.0.0.1:8080,
# and the dashboards at http://127.0.0.1:3000. With STREAM_DETECTOR_TO=URL, alerts are also sent there.
# With STREAM_DETECTOR_MODEL=my.model, your model scores what you send to 127.0.0.1:9092, topic "sensors".
name: stream-detector

x-stream-detector: &stream-detector
  build:
    context: .
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  depends_on:
    kafka: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.3.1
    environment:
      CLUSTER_ID: c3RyZWFtLWRldGVjdG9yIQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,SERVICES://0.0.0.0:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    healthcheck:
      # Healthy means that it answers and has the input topic.
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --create, --if-not-exists, --topic, sensors]
      interval: 1m
      timeout: 30s
      start_period: 2m
      start_interval: 3s

  detector:
    <<: *stream-detector
    command: [run, /models/current.model]
    environment:
      STREAM_DETECTOR_BROKERS: kafka:19092
      STREAM_DETECTOR_TOPIC: sensors
      STREAM_DETECTOR_METRICS_HOST: 0.0.0.0
    ports: ["127.0.0.1:9108:9108"]
    volumes:
      - kernel-cache:/var/cache/stream-detector
      - type: bind
        source: ${STREAM_DETECTOR_MODEL:-./stream_detector/demo/plant.model}
        target: /models/current.model
        read_only: true
        bind: {create_host_path: false}
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9108/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 3m

  console:
    <<: *stream-detector
    command: [console]
    environment:
      STREAM_DETECTOR_BROKERS: kafka:19092
      STREAM_DETECTOR_HOST: 0.0.0.0
      # Docker is the proxy: it forwards the port below from this machine alone, through a private network.
      # Before you publish the port more widely, replace this with STREAM_DETECTOR_PASSWORD.
      STREAM_DETECTOR_TRUSTED_PROXY: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
      STREAM_DETECTOR_METRICS_HOST: 0.0.0.0
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["kernel-cache:/var/cache/stream-detector"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9110/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 3m

  notify:
    <<: *stream-detector
    extends: {file: deploy/notify.compose.yml, service: "notify${STREAM_DETECTOR_TO:+-on}"}
    command: [notify]
    environment:
      STREAM_DETECTOR_BROKERS: kafka:19092
      STREAM_DETECTOR_TO: ${STREAM_DETECTOR_TO:-}
      STREAM_DETECTOR_METRICS_HOST: 0.0.0.0
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9109/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 3m

  plant:
    <<: *stream-detector
    extends: {file: deploy/plant.compose.yml, service: "plant${STREAM_DETECTOR_MODEL:+-off}"}
    # In this run a pump fails within the first few minutes.
    command: [simulate, --brokers, "kafka:19092", --topic, sensors, --speed, "240", --seed, "3"]

  prometheus:
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 1m

  grafana:
    image: grafana/grafana:13.1.0
    environment:
      # Anyone on this machine may look, and nobody can sign in, so there is no default password to guess.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/plant.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped
    depends_on: [prometheus]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 1m

volumes:
  kafka:
  kernel-cache:
  prometheus:
  grafana:
