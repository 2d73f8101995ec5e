# Forewarn for a fleet. Run deploy/prepare once, then `docker compose up --build --wait`. See docs/fleet.md.
name: forewarn

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]

x-check: &check {interval: 30s, timeout: 30s, retries: 3, start_period: 3m, start_interval: 2s}

x-forewarn: &forewarn
  <<: *service
  build: {context: ., args: {TORCH: "${TORCH-cpu}"}}
  init: true
  user: "${PLANT_OWNER:?run deploy/prepare}"

x-quiet: &quiet
  HOME: /tmp
  USER: forewarn
  DO_NOT_TRACK: "1"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""

# With PUBLIC_HOST, a proxy such as deploy/nginx.conf serves Airflow under /airflow and MLflow under /mlflow.
x-links:
  airflow: &airflow-url http${PUBLIC_HOST:+s}://${PUBLIC_HOST:-localhost:8080}${PUBLIC_HOST:+/airflow}
  reports: &reports-url http${PUBLIC_HOST:+s}://${PUBLIC_HOST:-localhost:8080}${PUBLIC_HOST:+/airflow}/forewarn/reports
  mlflow: &mlflow-url http${PUBLIC_HOST:+s}://${PUBLIC_HOST:-localhost:5000}${PUBLIC_HOST:+/mlflow}

# All that a trainer is told.
x-worker: &worker
  <<: *quiet
  AIRFLOW_HOME: /tmp/airflow
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SESSION_KEY:?}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
  AIRFLOW__CELERY__RESULT_BACKEND: redis://:${REDIS_PASSWORD:?}@redis:6379/1
  AIRFLOW__CORE__DAGS_FOLDER: /opt/forewarn/dags
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow:8080${PUBLIC_HOST:+/airflow}/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__HOSTNAME_CALLABLE: airflow.utils.net.get_host_ip_address
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /logs
  FOREWARN_PLANT: /plant
  FOREWARN_TRAINING_QUEUE: training

x-s3: &s3
  AWS_ACCESS_KEY_ID: forewarn
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333

x-plant: &plant
  <<: *s3
  FOREWARN_MQTT_PASSWORD: ${MQTT_PASSWORD:?}
  FOREWARN_PUBLIC_URL: *reports-url
  MLFLOW_TRACKING_USERNAME: admin
  MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?}

x-airflow: &airflow
  <<: *worker
  AIRFLOW__API__BASE_URL: *airflow-url
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_KEY:?}
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?}
  AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG: "128"
  AIRFLOW__CORE__MAX_MAP_LENGTH: "10000"
  AIRFLOW__CORE__PARALLELISM: "128"
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://forewarn:${POSTGRES_PASSWORD:?}@postgres:5432/airflow

x-after-setup: &after-setup
  setup: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

x-after-airflow: &after-airflow
  airflow: {condition: service_healthy}
  mlflow: {condition: service_healthy}

x-celery-check: &celery-check
  <<: *check
  test: celery --broker "$$AIRFLOW__CELERY__BROKER_URL" inspect ping --timeout 5 --destination "celery@$$HOSTNAME"

services:
  postgres:
    <<: *service
    image: postgres:18.6-bookworm
    user: postgres
    environment: {POSTGRES_USER: forewarn, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    command: postgres -h 0.0.0.0 -c max_connections=200
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/databases.sql}]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck: {<<: *check, test: pg_isready --host 127.0.0.1}

  redis:
    <<: *service
    image: redis:8.8.0
    user: redis
    environment: {REDISCLI_AUTH: "${REDIS_PASSWORD:?}"}
    command: redis-server /etc/forewarn/redis.conf
    configs: [{source: redis, target: /etc/forewarn/redis.conf}]
    healthcheck: {<<: *check, test: redis-cli -h 127.0.0.1 ping | grep PONG}

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    environment: {WEED_JWT_FILER_SIGNING_KEY: "${S3_SIGNING_KEY:?}"}
    entrypoint: weed
    # Only its S3 side asks for a login, so the rest stays inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256
      -volume.max=0 -filer.localSocket=/tmp/filer.sock -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -s3.localSocket=/tmp/s3.sock -s3.config=/etc/forewarn/s3.json
    configs: [{source: s3, target: /etc/forewarn/s3.json}]
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck: {<<: *check, test: "wget -q -O /dev/null http://127.0.0.1:8333/healthz"}

  mailpit:
    <<: *service
    image: axllent/mailpit:v1.30.1
    user: nobody
    environment: {MP_UI_AUTH: "admin:${MAIL_PASSWORD:?}", MP_DISABLE_VERSION_CHECK: "true"}
    command: --listen 0.0.0.0:8025 --smtp 0.0.0.0:1025 --smtp-disable-rdns --database /tmp/mail.db
    ports: ["127.0.0.1:8025:8025"]
    healthcheck: {<<: *check, test: "wget -q -O /dev/null http://127.0.0.1:8025/readyz"}

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.20
    user: mosquitto
    environment: {PASSWORD: "${MQTT_PASSWORD:?}"}
    entrypoint: [sh, -c]
    command:
      - >-
        rm -f /tmp/passwords && mosquitto_passwd -b -c /tmp/passwords forewarn "$$PASSWORD" &&
        exec mosquitto -c /etc/forewarn/mosquitto.conf
    configs: [{source: mosquitto, target: /etc/forewarn/mosquitto.conf}]
    volumes: ["mosquitto:/mosquitto/data"]
    ports: ["127.0.0.1:1883:1883"]
    healthcheck: {<<: *check, test: mosquitto_pub -h 127.0.0.1 -u forewarn -P "$$PASSWORD" -t health -n}

  mlflow:
    <<: *forewarn
    environment:
      <<: [*quiet, *s3]
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?}
      MLFLOW_AUTH_CONFIG_PATH: /etc/forewarn/mlflow.ini
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://forewarn:${POSTGRES_PASSWORD:?}@postgres:5432/mlflow
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SESSION_KEY:?}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    command: >-
      mlflow server --app-name basic-auth --host 0.0.0.0 --workers 1 --artifacts-destination s3://artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000${PUBLIC_HOST:+,$PUBLIC_HOST}
      --cors-allowed-origins http://localhost:5000${PUBLIC_HOST:+,https://$PUBLIC_HOST}
    configs: [{source: mlflow, target: /etc/forewarn/mlflow.ini}]
    ports: ["127.0.0.1:5000:5000"]
    depends_on: {postgres: {condition: service_healthy}, s3: {condition: service_healthy}}
    healthcheck: {<<: *check, test: "curl --fail http://127.0.0.1:5000/health"}

  setup:
    <<: *forewarn
    restart: "no"
    environment: {<<: [*airflow, *plant], AIRFLOW_PASSWORD: "${AIRFLOW_PASSWORD:?}", WORKER_SLOTS: "${WORKER_SLOTS:-2}", TRAINING_SLOTS: "${TRAINING_SLOTS:-${TRAINERS:-2}}"}
    command: /opt/forewarn/deploy/setup
    depends_on: {postgres: {condition: service_healthy}, s3: {condition: service_healthy}}

  airflow:
    <<: *forewarn
    environment:
      <<: [*airflow, *plant]
      AIRFLOW__CORE__PLUGINS_FOLDER: /opt/forewarn/plugins
      FOREWARN_MLFLOW_UI: *mlflow-url
      FORWARDED_ALLOW_IPS: "*"  # only this host reaches the port, and Docker hides the proxy's address
    command: airflow api-server --host 0.0.0.0 --proxy-headers
    volumes: ["./plant:/plant", "logs:/logs"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: *after-setup
    healthcheck: {<<: *check, test: "curl --fail http://127.0.0.1:8080/api/v2/monitor/health"}

  scheduler:
    <<: *forewarn
    environment: *airflow
    command: airflow scheduler --skip-serve-logs
    depends_on: *after-setup
    healthcheck: {<<: *check, test: airflow jobs check --job-type SchedulerJob}

  dag-processor:
    <<: *forewarn
    environment: *airflow
    command: airflow dag-processor
    volumes: ["./plant:/plant:ro"]
    depends_on: *after-setup
    healthcheck: {<<: *check, test: airflow jobs check --job-type DagProcessorJob}

  # The night defers no task, but without this Airflow's home page shows a part as down.
  triggerer:
    <<: *forewarn
    environment: *airflow
    command: airflow triggerer --skip-serve-logs
    depends_on: *after-setup
    healthcheck: {<<: *check, test: airflow jobs check --job-type TriggererJob}

  # Every step but training. `docker compose exec worker forewarn ...` runs any command on the plant.
  worker:
    <<: *forewarn
    environment: {<<: [*worker, *plant]}
    command: airflow celery worker --queues default --concurrency ${WORKER_SLOTS:-2}
    working_dir: /plant
    volumes: ["./plant:/plant", "logs:/logs"]
    depends_on: *after-airflow
    healthcheck: *celery-check

  # A trainer reads its snapshot from S3 and writes to MLflow, so it can run on any host. The volume only keeps its logs.
  trainer:
    <<: *forewarn
    environment: *worker
    command: airflow celery worker --queues training --concurrency 1
    volumes: ["logs:/logs"]
    deploy: {replicas: "${TRAINERS:-2}"}
    depends_on: *after-airflow
    healthcheck: *celery-check

  # It waits until it has been enrolled. Its key to S3 can only read releases.
  edge:
    <<: *service
    build: {context: edge, args: {EXTRAS: "[s3]"}}
    init: true
    user: forewarn
    environment:
      <<: *s3
      AWS_ACCESS_KEY_ID: edge
      AWS_SECRET_ACCESS_KEY: ${S3_EDGE_SECRET:?}
      FOREWARN_MQTT_PASSWORD: ${MQTT_PASSWORD:?}
    entrypoint: [sh, -c]
    command: ["until [ -e device.json ]; do sleep 2; done; exec forewarn-edge run"]
    hostname: edge
    working_dir: /device
    volumes: ["device:/device"]
    depends_on: {mosquitto: {condition: service_healthy}, s3: {condition: service_healthy}}
    healthcheck:
      <<: *check
      test: >-
        [ ! -e device.json ] || python -c "import urllib.request as r; r.urlopen('http://localhost:9464/metrics')"

configs:
  databases:
    content: |
      CREATE DATABASE airflow;
      CREATE DATABASE mlflow;
      CREATE DATABASE mlflow_logins;
  redis:
    content: |
      bind 0.0.0.0
      requirepass ${REDIS_PASSWORD:?}
      save ""
  s3:
    content: |
      {"identities": [
        {"name": "forewarn", "actions": ["Admin", "Read", "Write", "List", "Tagging"],
         "credentials": [{"accessKey": "forewarn", "secretKey": "${S3_SECRET:?}"}]},
        {"name": "edge", "actions": ["Read:releases", "List:releases"],
         "credentials": [{"accessKey": "edge", "secretKey": "${S3_EDGE_SECRET:?}"}]}]}
  mosquitto:
    content: |
      listener 1883 0.0.0.0
      password_file /tmp/passwords
      max_queued_messages 100000
      persistence true
      persistence_location /mosquitto/data/
  mlflow:
    content: |
      [mlflow]
      admin_username = admin
      default_permission = READ
      database_uri = postgresql+psycopg2://forewarn:${POSTGRES_PASSWORD:?}@postgres:5432/mlflow_logins
      auth_cache_ttl_seconds = 60

volumes:
  postgres:
  s3:
  mosquitto:
  device:
  logs:
