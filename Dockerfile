# Any Debian-like image with Python 3.11 or later and its venv module will do.
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir "uv~=0.14.0"
ENV UV_PROJECT_ENVIRONMENT=/opt/elman UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-default-groups --extra onnx --compile-bytecode --no-install-project \
    && find /opt/elman/lib -type d -name tests -prune -exec rm -r {} +
COPY . .
# Numba's cache is valid for one modification time, of which an image keeps only the whole seconds.
RUN /opt/uv/bin/uv sync --frozen --no-default-groups --extra onnx --compile-bytecode --no-editable \
    && find /opt/elman/lib/*/site-packages/elman_engine -name '*.py' -exec touch -d "@$(date +%s)" {} + \
    && /opt/elman/bin/python -m compileall -q /opt/elman/lib/*/site-packages/elman_engine

FROM ${BASE}
RUN useradd --uid 10001 --home-dir /data elman && install -d -o elman -g elman /data /kernels
COPY --from=build /opt/elman /opt/elman
ENV PATH=/opt/elman/bin:$PATH NUMBA_CACHE_DIR=/kernels ELMAN_DATABASE_URL=sqlite:////data/elman.db
USER 10001:10001
WORKDIR /data
RUN python -c "import elman_engine; elman_engine.warm_up()"
# All that is ever written. On another processor model than the builder's, the kernels are compiled once more.
VOLUME ["/data", "/kernels", "/tmp"]
EXPOSE 8000
CMD ["elman", "serve", "--host", "0.0.0.0"]
