# Build from the repository's root: make images
ARG BASE_IMAGE=python:3.14-slim
FROM ${BASE_IMAGE}
# Empty: the default build of torch, which has CUDA on Linux. Or `cpu`.
ARG TORCH_BACKEND=
# rasterio's wheels need expat, which slim images lack.
RUN ldconfig -p | grep -q libexpat || (apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists)
RUN --mount=type=bind,target=/source /source/images/install.sh embed
# Only /tmp is writable in a pod.
ENV PATH=/opt/venv/bin:/usr/local/nvidia/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp USER=landsat-bench
# GKE mounts the driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["landsat-bench"]
