# Two images: `--target probe`, which runs on every node and holds only what the probe needs, and
# the default, which runs every command.

ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates iperf3 libnftables1 openssl python3 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/netcost/bin:$PATH PYTHONUNBUFFERED=1

FROM runtime AS builder
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3-pip \
    && python3 -m venv --without-pip /opt/netcost
ENV PIP_PYTHON=/opt/netcost/bin/python PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY constraints.txt ./

FROM builder AS probe-dependencies
COPY probe/requirements.txt ./
RUN pip install --constraint constraints.txt --requirement requirements.txt

# A stage of its own, so that no other change to pyproject.toml has them all installed again.
FROM builder AS all-requirements
COPY pyproject.toml ./
RUN python3 -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
        < pyproject.toml > requirements.txt

FROM builder AS all-dependencies
COPY --from=all-requirements /src/requirements.txt ./
RUN pip install --constraint constraints.txt --requirement requirements.txt

# netcost gets a layer of its own, so that nodes pull only that when the source changes.
FROM builder AS package
COPY . .
RUN pip install --no-deps --root /package .

FROM runtime AS probe
COPY --from=probe-dependencies /opt/netcost /opt/netcost
COPY --from=package /package /
USER 65532:65532
ENTRYPOINT ["netcost"]

FROM runtime AS full
COPY --from=all-dependencies /opt/netcost /opt/netcost
COPY --from=package /package /
USER 65532:65532
ENTRYPOINT ["netcost"]
