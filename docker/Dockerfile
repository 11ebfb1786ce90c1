FROM python:3.12.11-slim-bookworm

COPY pyproject.toml README.md /source/
COPY er_monitor /source/er_monitor
RUN pip install --no-cache-dir '/source[delta,notify,registry,sql]' \
    && useradd --uid 10001 --create-home monitor \
    && install -d -o monitor /state /gold

USER 10001
# Compile the engine into the image, so that a container starts at once on a processor like the builder's.
RUN er-monitor demo --duration 0.1 --listen 127.0.0.1:0

EXPOSE 9464
ENTRYPOINT ["er-monitor"]
CMD ["--help"]
