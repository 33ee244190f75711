FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/sluicegate-cli --root /out && strip /out/bin/sluicegate
# The licences of the crates that went in must travel with the binary.
RUN mkdir /out/doc && cp LICENSE-* NOTICE.md /out/doc \
    && python3 packaging/licences.py /out/doc/THIRD-PARTY-LICENSES.txt

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists
COPY --from=build /out/bin/sluicegate /usr/local/bin/
COPY --from=build /out/doc /usr/share/doc/sluicegate
USER 65534:65534
EXPOSE 8017
ENTRYPOINT ["sluicegate"]
CMD ["--help"]
