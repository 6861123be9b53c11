version: "2"
run:
  timeout: 20m
  build-tags: [dist, e2e, promtool]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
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
    # Each folder under internal/ imports only those below it. docs/architecture.md has the layers.
    depguard:
      rules:
        controller:
          files:
            - "**/internal/controller/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
        cli:
          files:
            - "**/internal/cli/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
        guard:
          files:
            - "**/internal/guard/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
        check:
          files:
            - "**/internal/check/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
        probe:
          files:
            - "**/internal/probe/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/check, desc: not a lower layer}
        format:
          files:
            - "**/internal/format/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/check, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/probe, desc: not a lower layer}
        admission:
          files:
            - "**/internal/admission/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/check, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/probe, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/format, desc: not a lower layer}
        mcp:
          files:
            - "**/internal/mcp/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/check, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/probe, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/format, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/admission, desc: not a lower layer}
        base:
          files:
            - "**/internal/{canonical,failure,glob,jsonscan,mcpservice,memlimit,safetext,strictjson,version}/**"
            - "!$test"
          deny:
            - {pkg: github.com/mcpadmit/mcpadmit/internal/controller, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/cli, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/guard, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/check, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/probe, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/format, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/admission, desc: not a lower layer}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/mcp/, desc: not a lower layer}
        pure:
          files:
            - "**/internal/{admission,format}/**"
            - "**/internal/controller/{backend,status,verify}/**"
            - "**/internal/mcp/wire/**"
            - "!$test"
          deny:
            - {pkg: os, desc: this package does no I/O}
            - {pkg: net/http, desc: this package does no I/O}
            - {pkg: k8s.io/client-go, desc: this package does no I/O}
            - {pkg: sigs.k8s.io/controller-runtime, desc: this package does no I/O}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/mcp/client, desc: this package does no I/O}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/mcp/egress, desc: this package does no I/O}
            - {pkg: github.com/mcpadmit/mcpadmit/internal/probe, desc: this package does no I/O}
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
  enable: [gofmt, goimports, golines]
  settings:
    golines:
      max-len: 120
      tab-len: 4
      chain-split-dots: false
      reformat-tags: false
    goimports:
      local-prefixes: [github.com/mcpadmit/mcpadmit]
