# One image for all the services. From the repository's root: docker build -f deploy/Dockerfile -t veilml:0.3.0 .
# For Ray's nodes and the runners that use them: --build-arg EXTRA=ray -t veilml-ray:0.3.0
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
RUN python -m venv --without-pip /opt/veilml
COPY requirements/services.txt requirements/
RUN python -m pip --python /opt/veilml/bin/python install --only-binary :all: --no-deps -r requirements/services.txt
COPY . .
RUN python -m pip wheel --no-deps --wheel-dir /wheels .
RUN python -m pip --python /opt/veilml/bin/python install --no-deps /wheels/*.whl
# Numba compiles for this machine's processor. On another model, a container compiles again at first use.
RUN /opt/veilml/bin/python -I -c "import veilml_core.ot.silent.kernels"
ARG EXTRA=
RUN [ -z "$EXTRA" ] || python -m pip --python /opt/veilml/bin/python install --only-binary :all: --no-deps -r "requirements/$EXTRA.txt"

FROM python:3.11-slim-bookworm
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin veilml \
    && install -d -o veilml -g veilml -m 0700 /keys
COPY --from=build /opt/veilml /opt/veilml
ENV PATH=/opt/veilml/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    NUMBA_CACHE_LOCATOR_CLASSES=veilml_services.common.kernel_cache.ShippedCacheLocator \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    VEILML_TLS_DIR=/secrets \
    VEILML_METRICS_LISTEN=0.0.0.0:9464
USER 10001:10001
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s CMD ["veilml-service", "health"]
ENTRYPOINT ["veilml-service"]
CMD ["--help"]
