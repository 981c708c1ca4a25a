# One image for the scheduler, the workers and the job, as all three need the same versions.
# From the repository's root: docker build --file deploy/Dockerfile --tag daskcluster .
FROM python:3.11-slim

# Bokeh draws the scheduler's dashboard.
RUN --mount=target=/source pip install --no-cache-dir "/source[s3]" "bokeh>=3.1"

# Only /tmp is written to, so the image runs under any user id and with a read-only root.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
WORKDIR /tmp
USER 10001:10001

CMD ["daskcluster", "--help"]
