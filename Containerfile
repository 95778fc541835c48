# Run scripts/release first: this packs its static binary.
FROM docker.io/library/debian:stable-slim
RUN apt-get update && apt-get install -y --no-install-recommends openssh-client && rm -rf /var/lib/apt/lists/*
COPY dist/kubepki /usr/local/bin/kubepki
ENTRYPOINT ["kubepki"]
