# "make image" builds an image with the same layout, without Docker.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
# By default the chart's appVersion.
ARG VERSION
RUN version="${VERSION:-$(sed -n 's/^appVersion: *//p' charts/mcpadmit/Chart.yaml | tr -d '"')}" && \
    CGO_ENABLED=0 GOOS=linux GOARCH="$TARGETARCH" go build -tags grpcnotrace -trimpath -buildvcs=false \
    -ldflags "-s -w -X github.com/mcpadmit/mcpadmit/internal/version.release=$version" -o /out/ ./cmd/manager ./cmd/guard

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/manager /out/guard /src/LICENSE /
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/manager"]
