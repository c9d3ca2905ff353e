# Any image with python3 (3.14) and its venv module will do.
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/nablascope
COPY . /source
RUN /opt/nablascope/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM ${BASE}
COPY --from=build /opt/nablascope /opt/nablascope
# The fork server creates a socket in TMPDIR, and /dev/shm is writable even in a read-only container.
ENV PATH=/opt/nablascope/bin:$PATH PYTHONDONTWRITEBYTECODE=1 TMPDIR=/dev/shm
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=5s \
  CMD ["python3", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["nablascope", "--host", "0.0.0.0", "--no-browser"]
