# The serving image. From the repository's root: docker build -f deploy/Dockerfile -t stream-detector .
FROM python:3.14-slim AS build
# For the training image, which runs `train` and `retrain`: --build-arg PACKAGE='.[train]'
# For Avro messages: --build-arg PACKAGE='.[console,avro]'
ARG PACKAGE=.[console]
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/stream-detector
RUN python -m pip --python /opt/stream-detector/bin/python install --no-cache-dir -c constraints.txt "$PACKAGE"
RUN find /opt/stream-detector -type d -name tests -prune -exec rm -r {} +

FROM python:3.14-slim
COPY --from=build /opt/stream-detector /opt/stream-detector
RUN install -d -o 10001 -g 10001 /var/cache/stream-detector
# The kernel is compiled for the processor that it meets, so its cache is filled on the first start.
ENV NUMBA_CACHE_DIR=/var/cache/stream-detector
ENV MPLCONFIGDIR=/tmp/matplotlib
ENV KERAS_HOME=/tmp/keras
ENV PATH=/opt/stream-detector/bin:$PATH
VOLUME /var/cache/stream-detector
USER 10001:10001
EXPOSE 9108
ENTRYPOINT ["stream-detector"]
CMD ["--help"]
