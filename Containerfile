# ochre with the HIP runtime and Mesa's Vulkan driver. docs/releases.md says how to build and run it.
FROM docker.io/library/debian:13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git xz-utils
WORKDIR /source
ARG OCHRE_TARGETS=all
ARG ROCM_INDEX
ARG ROCM_MAJOR
COPY . .
RUN scripts/fetch_rocm.sh linux /tmp/rocm \
    && ./package linux --rocm /tmp/rocm \
    && tar -xf dist/ochre-linux-x86_64-rocm.tar.xz -C /opt \
    && rm -rf /tmp/rocm build ~/.cache

FROM docker.io/library/debian:13-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libatomic1 libstdc++6 libvulkan1 mesa-vulkan-drivers \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ochre /opt/ochre
ENV PATH=/opt/ochre/bin:$PATH XDG_CACHE_HOME=/data LLAMA_ARG_HOST=0.0.0.0
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["ochre"]
CMD ["serve"]
