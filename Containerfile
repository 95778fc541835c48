# Run scripts/release first: this packs its static binary.
FROM docker.io/library/alpine:3
RUN apk add --no-cache openssh-client
COPY dist/kubepki /usr/local/bin/kubepki
ENTRYPOINT ["kubepki"]
