# docker compose -f deploy/compose.yaml up --build --detach
# docker compose -f deploy/compose.yaml run --rm client cnvscale call s3://bucket/a.bam \
#     -r s3://bucket/ref.fa -o s3://bucket/out --scheduler tcp://scheduler:8786
# Whoever reaches a scheduler can run code on it, so its port is not published. The dashboard is, on loopback.
name: cnvscale

x-common: &common
  image: cnvscale
  pull_policy: never
  environment:
    - AWS_ACCESS_KEY_ID
    - AWS_SECRET_ACCESS_KEY
    - AWS_SESSION_TOKEN
    - AWS_DEFAULT_REGION
    - AWS_ENDPOINT_URL

services:
  scheduler:
    image: cnvscale
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [dask, scheduler, --port, "8786", --dashboard-address, ":8787", --preload, cnvscale.pipeline.dashboard]
    ports:
      - 127.0.0.1:8787:8787

  worker:
    <<: *common
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "4", --no-dashboard]
    depends_on: [scheduler]
    deploy:
      replicas: 2

  client:
    <<: *common
    profiles: [client]
