# Your image of Gateway's server, with dask-hpa as its backend. Build it from the repository's root.
ARG BASE=ghcr.io/dask/dask-gateway-server:2026.3.0

FROM ${BASE}
USER root
COPY . /tmp/dask-hpa
RUN pip install --no-cache-dir '/tmp/dask-hpa[gateway]' \
 && install -D -t /opt/dask-hpa/bin /tmp/dask-hpa/adapter/dask_hpa/gateway/dask-gateway-server \
 && rm -r /tmp/dask-hpa
ENV PATH=/opt/dask-hpa/bin:$PATH
USER 1000:1000
