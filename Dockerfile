# Builds for the builder's own platform, so `--platform linux/amd64,linux/arm64` needs both kinds of
# machine, or emulation.
ARG BUILDER_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILDER_IMAGE} AS build
ARG PROFILE=release
WORKDIR /src

# The dependencies alone, in a layer that outlasts changes to the source.
COPY Cargo.toml Cargo.lock ./
COPY fuzz/Cargo.toml fuzz/
COPY testbed/Cargo.toml testbed/
RUN mkdir src testbed/src \
 && echo 'fn main() {}' >src/main.rs \
 && touch testbed/src/lib.rs \
 && cargo build --locked --profile "$PROFILE" --bin nsalloc

# COPY keeps file times, so without `touch` cargo could take the stub for up to date.
# Linked statically, so that the image needs nothing else.
COPY src src
RUN touch src/main.rs src/lib.rs \
 && cargo rustc --locked --profile "$PROFILE" --bin nsalloc -- -C target-feature=+crt-static \
 && if [ "$PROFILE" = dev ]; then folder=debug; else folder=$PROFILE; fi \
 && cp "target/$folder/nsalloc" /nsalloc

# `nsalloc doctor --probe` runs as this user, to learn whether an image can give itself a group.
RUN mkdir /users \
 && printf '%s\n' root:x:0:0::/:/sbin/nologin probe:x:65531:65531::/:/sbin/nologin >/users/passwd \
 && printf '%s\n' root:x:0: added:x:65530:probe >/users/group

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title=nsalloc \
      org.opencontainers.image.licenses=Apache-2.0
COPY LICENSE /LICENSE
COPY --from=build /users/ /etc/
COPY --from=build /nsalloc /usr/local/bin/nsalloc
ENV PATH=/usr/local/bin
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/nsalloc"]
