# `docker compose up` runs a bench, and prints the page's address. See docs/guide/deploying.md.

x-confined: &confined
  user: "1000:1000"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  logging:
    driver: local

# Each start builds from the cache, so an image always matches the code and the choice of GPU.
x-built: &built
  build: .
  pull_policy: build

x-environment: &environment
  NEUROJAM_NETWORK: "1"
  NEUROJAM_TOKEN_FILE: /srv/secret/token
  NEUROJAM_BROKER: broker:1883
  NEUROJAM_DASHBOARD: http://dashboard:${NEUROJAM_PORT:-8000}
  NEUROJAM_LOG: json
  MNE_DATA: /srv/datasets

# Nothing is at work until the first start has trained a decoder.
x-health: &health
  interval: 30s
  timeout: 20s
  retries: 2
  start_period: 15m

x-service: &service
  <<: [*confined, *built]
  restart: unless-stopped
  networks: [bench]
  volumes:
    - &secret secret:/srv/secret:ro
  depends_on:
    broker:
      condition: service_started

services:
  token:
    <<: [*confined, *built]
    command: token --quiet
    environment: *environment
    network_mode: none
    volumes:
      - secret:/srv/secret

  broker:
    <<: *confined
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    command:
      - sh
      - -ec
      - |
        umask 077
        echo "neurojam:$$(cat /srv/secret/token)" > /srv/scratch/passwords
        mosquitto_passwd -U /srv/scratch/passwords
        exec mosquitto -c /srv/mosquitto.conf
    networks: [bench]
    tmpfs:
      - /srv/scratch:mode=1777
    volumes:
      - *secret
      - ./deploy/mosquitto.conf:/srv/mosquitto.conf:ro
    depends_on:
      token:
        condition: service_completed_successfully
    healthcheck:
      # It answers, and turns a stranger away.
      test: [CMD-SHELL, "mosquitto_pub -t health -n 2>&1 | grep -qi 'not authori'"]
      interval: 10s
      timeout: 5s

  streamer:
    <<: *service
    command: demo --only=streamer ${NEUROJAM_DEMO:-}
    environment: *environment
    volumes:
      - *secret
      - &recordings ${NEUROJAM_RECORDINGS:-./examples}:/srv/recordings:ro
      - datasets:/srv/datasets:ro
    # It has no route out, so it waits until the dashboard has downloaded any --dataset.
    depends_on:
      dashboard:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, neurojam, doctor, --service=streamer]

  jammer:
    <<: *service
    command: jam
    environment:
      <<: *environment
      NEUROJAM_PEERS: streamer
    healthcheck:
      <<: *health
      test: [CMD, neurojam, doctor, --service=jammer]

  decoder:
    <<: *service
    command: decode --device=cpu
    environment:
      <<: *environment
      NEUROJAM_PEERS: streamer,jammer
    healthcheck:
      <<: *health
      test: [CMD, neurojam, doctor, --service=decoder]

  dashboard:
    <<: *service
    command: demo --only=dashboard --port=${NEUROJAM_PORT:-8000} ${NEUROJAM_DEMO:-}
    environment:
      <<: *environment
      NEUROJAM_HOME: /srv/data
      HF_HOME: /srv/data/huggingface
    networks: [bench, page]
    ports:
      - 127.0.0.1:${NEUROJAM_PORT:-8000}:${NEUROJAM_PORT:-8000}
    volumes:
      - *secret
      - *recordings
      - data:/srv/data
      - datasets:/srv/datasets
    healthcheck:
      <<: *health
      test: [CMD, neurojam, doctor, --service=dashboard]

networks:
  # EEG travels here, with no route to anywhere else.
  bench:
    internal: true
  page:

volumes:
  data:
  datasets:
  secret:
