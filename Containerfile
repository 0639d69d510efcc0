ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p claw-gateway -p claw-operator

FROM ${BASE_IMAGE}
# The exec tool's remote hosts need ssh, and ssh needs a user with a name.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --create-home claw
COPY --from=build /src/target/release/claw-gateway /src/target/release/claw-operator /usr/local/bin/
USER 65532:65532
ENV CLAW_BIND=0.0.0.0
EXPOSE 18789
ENTRYPOINT ["claw-gateway"]
CMD ["serve"]
