# A scheduler and two workers on one machine. From the repository's root:
#   export RUN_AS="$(id -u):$(id -g)"
#   docker compose --file deploy/compose.yaml up --build --detach
#   docker compose --file deploy/compose.yaml run --rm job daskcluster run once.yaml
name: daskcluster

x-role: &role
  image: daskcluster
  pull_policy: never
  init: true
  user: ${RUN_AS:?set it to UID:GID of the owner of the jobs folder}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Workers open the files themselves, so every container has them at the same path.
  volumes: ["${JOBS:-../workflows/jobs}:/jobs"]
  environment:
    DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
    # Passed on when set, for s3:// inputs and outputs.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:

services:
  scheduler:
    <<: *role
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [dask, scheduler]
    restart: unless-stopped
    # Only the dashboard. Never publish 8786: whoever reaches it can run any code.
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *role
    command: [dask, worker, --nthreads, "2"]
    restart: unless-stopped
    depends_on: [scheduler]
    deploy:
      replicas: 2
      resources:
        limits:
          memory: 4G  # Dask reads this limit from the container

  job:
    <<: *role
    command: [daskcluster, run, nightly.yaml]
    working_dir: /jobs
    profiles: [job]  # started by "run", not by "up"
    depends_on: [worker]
