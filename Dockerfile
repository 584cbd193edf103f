FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN deploy/build-root.sh /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/nodesift"]
CMD ["serve"]
