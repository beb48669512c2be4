# Build from the repository's root: make images
ARG BASE_IMAGE=python:3.14-slim
FROM ${BASE_IMAGE}
# rasterio's wheels need expat, which slim images lack.
RUN ldconfig -p | grep -q libexpat || (apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists)
RUN --mount=type=bind,target=/source /source/images/install.sh acquire
# Only /tmp is writable in a pod.
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp USER=landsat-bench
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["landsat-bench"]
