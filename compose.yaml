# Prefect and MLflow on PostgreSQL, and bandgate serving your studies. See docs/deployment.md.
name: bandgate

x-bandgate: &bandgate
  build: .
  init: true
  restart: unless-stopped

x-no-telemetry: &no-telemetry
  DO_NOT_TRACK: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"

x-health: &health
  interval: 15s
  timeout: 10s
  start_period: 3m

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bandgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, bandgate]

  prefect:
    <<: *bandgate
    entrypoint: [prefect, server, start]
    command: [--host, 0.0.0.0, --port, "4200"]
    environment:
      <<: *no-telemetry
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: bandgate
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD}
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?set it to user:password}
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
      # Kept in memory, a running study's place in its queue would be lost at a restart.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/bandgate/ui
      PREFECT_HOME: /home/bandgate/prefect
    ports:
      - 127.0.0.1:4200:4200
    volumes:
      - prefect:/home/bandgate
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:4200/api/ready")

  mlflow:
    <<: *bandgate
    entrypoint: [mlflow, server]
    command: [--host, 0.0.0.0, --port, "5000", --workers, "1"]
    environment:
      <<: *no-telemetry
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://bandgate@postgres:5432/mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD}
      MLFLOW_ARTIFACTS_DESTINATION: /home/bandgate/artifacts
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:5000,localhost:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports:
      - 127.0.0.1:5000:5000
    volumes:
      - mlflow:/home/bandgate
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:5000/health")

  bandgate:
    <<: *bandgate
    entrypoint: [bandgate]
    command: schedule ${STUDIES:-study.yaml}
    working_dir: /studies
    environment:
      <<: *no-telemetry
      BANDGATE_HOME: /home/bandgate/state
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING}
      MLFLOW_TRACKING_URI: http://mlflow:5000
      BANDGATE_MLFLOW_UI_URL: http://127.0.0.1:5000
    volumes:
      - ${STUDIES_FOLDER:?set it to the folder of your studies and their data}:/studies:ro
      - bandgate:/home/bandgate
    depends_on:
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}
    stop_grace_period: 1m

configs:
  databases:
    content: |
      CREATE DATABASE prefect;
      CREATE DATABASE mlflow;

volumes:
  postgres:
  prefect:
  mlflow:
  bandgate:
