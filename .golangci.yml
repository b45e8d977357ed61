version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocognit:
      min-complexity: 30
    # Imports run one way; docs/architecture.md draws it.
    depguard:
      rules:
        generator:
          list-mode: strict
          files: ["**/generator/*.go", "!$test"]
          allow: [$gostd]
        server:
          list-mode: lax
          files: ["**/server/*.go", "!$test"]
          allow: [github.com/nextid-project/nextid/internal/command]
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: the server knows no feature
        families:
          list-mode: lax
          files: ["**/*cmd/*.go", "!$test"]
          allow:
            - github.com/nextid-project/nextid/generator
            - github.com/nextid-project/nextid/internal/bloom
            - github.com/nextid-project/nextid/internal/clock
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/keyspace
            - github.com/nextid-project/nextid/internal/ledger
            - github.com/nextid-project/nextid/internal/script$
            - github.com/nextid-project/nextid/internal/sequence
            - github.com/nextid-project/nextid/internal/store$
            - github.com/nextid-project/nextid/internal/syncx
            - github.com/nextid-project/nextid/internal/timetable
            - github.com/nextid-project/nextid/internal/waitline
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: a family imports neither the server, a backend nor another family
        foundations:
          list-mode: lax
          files: ["**/internal/command/*.go", "**/internal/store/*.go", "**/internal/sequence/*.go", "**/internal/web/*.go", "**/internal/timetable/*.go", "!$test"]
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: these packages import nothing of ours
        state:
          list-mode: lax
          files: ["**/internal/keyspace/*.go", "**/internal/ledger/*.go", "**/internal/bloom/**", "**/internal/clock/*.go", "**/internal/script/*.go", "!$test"]
          allow:
            - github.com/nextid-project/nextid/internal/bloom
            - github.com/nextid-project/nextid/internal/clock
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/sequence
            - github.com/nextid-project/nextid/internal/store$
            - github.com/nextid-project/nextid/internal/syncx
            - github.com/nextid-project/nextid/internal/workqueue
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: state knows neither a family, the server nor a backend
        status:
          list-mode: lax
          files: ["**/internal/status/*.go", "!$test"]
          allow: [github.com/nextid-project/nextid/internal/command]
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: the page knows the server only by its commands
        conf:
          list-mode: lax
          files: ["**/conf/*.go", "!$test"]
          allow: [github.com/nextid-project/nextid/generator]
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: settings know no running part
  exclusions:
    rules:
      # A deferred call closes what was only read, or has already failed.
      - linters: [errcheck]
        source: '^\s*defer .*(Close|RemoveAll)\(.*\)$'

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nextid-project/nextid]
