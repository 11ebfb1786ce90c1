# The whole stack on one machine: ER_MONITOR_PASSWORD=... docker compose -f docker/compose.yml up --build
name: er-monitor

x-er-monitor: &er-monitor
  build: { context: .., dockerfile: docker/Dockerfile }
  init: true # process 1 gets no signal for which it has no handler, so `stop` would have to kill the producer

x-probe: &probe { interval: 5s, timeout: 10s, retries: 40 }

services:
  kafka:
    image: apache/kafka:4.2.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *probe
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --create, --if-not-exists, --topic, decisions]

  gold:
    <<: *er-monitor
    command: [demo, --write-gold, /gold/gold.csv]
    volumes: ["gold:/gold"]

  producer:
    <<: *er-monitor
    command: [demo, --produce, "kafka://kafka:9092/decisions", --duration, "600"]
    depends_on:
      kafka: { condition: service_healthy }
      monitor: { condition: service_healthy }

  monitor:
    <<: *er-monitor
    command:
      - watch
      - kafka://kafka:9092/decisions
      - --state=/state
      - --gold=/gold/gold.csv
      - --sampling=entities
      - --unseen=ignore
      - --window=1000
      - --listen=0.0.0.0:9464
    environment:
      ER_MONITOR_PASSWORD: ${ER_MONITOR_PASSWORD:-}
    volumes: ["state:/state", "gold:/gold:ro"]
    ports: ["127.0.0.1:9464:9464"]
    restart: unless-stopped
    depends_on:
      gold: { condition: service_completed_successfully }
      kafka: { condition: service_healthy }
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]

  prometheus:
    image: prom/prometheus:v3.14.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, promtool, check, ready]

  alertmanager:
    image: prom/alertmanager:v0.34.0
    volumes: ["./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      <<: *probe
      test: [CMD, amtool, "--alertmanager.url=http://127.0.0.1:9093", config, show]

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/er-monitor.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/er-monitor.yml:ro
      - ../dashboards/er-monitor.json:/etc/grafana/dashboards/er-monitor.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

volumes: { kafka: {}, gold: {}, state: {} }
