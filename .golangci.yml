version: "2"
run:
  timeout: 20m
  build-tags: [dist, e2e, promtool]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forcetypeassert
    - gocritic
    - gocyclo
    - gosec
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        # Closing what was only read loses nothing.
        - (io.ReadCloser).Close
        - (*os.File).Close
        - os.Remove
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Test tooling starts programs, reads files and serves whatever its tests say, on loopback.
      - path: (_test\.go|^test/|^hack/)
        linters: [gosec]
        text: G(101|107|112|115|117|120|122|204|301|302|304|306|402|404|7[01][0-9])
      - path: _test\.go
        linters: [forcetypeassert]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mcpadmit/mcpadmit]
