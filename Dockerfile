FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -ldflags="-s -w" -o /out/nextid . && mkdir /out/data

FROM scratch
COPY --from=build /out/nextid /usr/local/bin/nextid
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# Protected mode stays on: set NEXTID_REQUIREPASS, or NEXTID_PROTECTED_MODE=no on a trusted network.
ENV NEXTID_DIR=/data NEXTID_BIND=* NEXTID_HTTP_ADDR=:9379
VOLUME /data
EXPOSE 6379 9379
HEALTHCHECK --interval=10s --start-period=1m CMD ["/usr/local/bin/nextid", "health"]
ENTRYPOINT ["/usr/local/bin/nextid"]
