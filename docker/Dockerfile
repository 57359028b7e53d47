# Build from the repository's root. The last stage, which is the default, is Airflow with the provider.
ARG AIRFLOW_VERSION=3.4.1

FROM apache/airflow:${AIRFLOW_VERSION} AS provider
ARG AIRFLOW_VERSION
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless openssh-client \
    && rm -rf /var/lib/apt/lists/*
USER airflow
COPY --chown=airflow:0 pyproject.toml README.md LICENSE /tmp/vanir/
COPY --chown=airflow:0 airflow_vanir /tmp/vanir/airflow_vanir
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/tmp/vanir[amazon,postgres]" \
    && rm -rf /tmp/vanir

FROM provider AS release
ARG SERVICE
COPY docker/install.py /tmp/install.py
RUN python /tmp/install.py "${SERVICE}"

# A machine with one service installed and not started. Vanir deploys it over SSH for each run.
FROM ubuntu:24.04 AS node
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates curl openjdk-17-jre-headless openssh-server procps python3-numpy python3-setuptools \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && mkdir -p /run/sshd \
    && useradd --create-home --shell /bin/bash --password '*' vanir
COPY --from=release --chown=vanir /home/airflow/.cache/airflow-vanir /home/vanir/.cache/airflow-vanir
CMD ["/usr/sbin/sshd", "-D", "-e", "-h", "/secrets/host", \
     "-o", "AuthorizedKeysFile=/secrets/authorized_keys", "-o", "PasswordAuthentication=no"]

FROM provider AS airflow
COPY --chown=airflow:0 dags_examples docker/dags /opt/airflow/dags/
