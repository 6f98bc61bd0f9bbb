FROM golang:1.27.5-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# This includes .git, from which the toolchain records the commit for --version.
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/ ./starter ./worker

# Alpine has the CA certificates, and the wget that a health check needs.
FROM alpine:3.25.1
COPY --from=build /out/ /usr/local/bin/
USER 65534:65534
CMD ["worker"]
