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
    - lll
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
    lll:
      line-length: 120
      tab-width: 4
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
          allow:
            - github.com/nextid-project/nextid/internal/acl
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/pubsub
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: the server knows no feature
        features:
          list-mode: lax
          files: ["**/internal/feature/**", "**/bloomcmd/*.go", "!$test"]
          allow:
            - github.com/nextid-project/nextid/generator
            - github.com/nextid-project/nextid/internal/bloom
            - github.com/nextid-project/nextid/internal/clock
            - github.com/nextid-project/nextid/internal/collection
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/engine$
            - github.com/nextid-project/nextid/internal/engine/table
            - github.com/nextid-project/nextid/internal/feature/job/timetable
            - github.com/nextid-project/nextid/internal/feature/script/sandbox
            - github.com/nextid-project/nextid/internal/feature/series/ff1
            - github.com/nextid-project/nextid/internal/keyspace
            - github.com/nextid-project/nextid/internal/pubsub
            - github.com/nextid-project/nextid/internal/once
            - github.com/nextid-project/nextid/internal/ranges
            - github.com/nextid-project/nextid/internal/sweep
            - github.com/nextid-project/nextid/internal/syncx
            - github.com/nextid-project/nextid/internal/transact$
            - github.com/nextid-project/nextid/internal/zones
            - github.com/nextid-project/nextid/internal/web/httpwire
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: a feature imports no other feature, no engine's implementation, and neither the cluster nor the server
        state:
          list-mode: lax
          files: ["**/internal/keyspace/*.go", "**/internal/transact/*.go", "**/internal/collection/*.go", "**/internal/bloom/**",
            "**/internal/once/*.go", "**/internal/ranges/*.go", "**/internal/sweep/*.go", "!$test"]
          allow:
            - github.com/nextid-project/nextid/internal/bloom
            - github.com/nextid-project/nextid/internal/clock
            - github.com/nextid-project/nextid/internal/collection
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/diskspace
            - github.com/nextid-project/nextid/internal/engine$
            - github.com/nextid-project/nextid/internal/engine/table
            - github.com/nextid-project/nextid/internal/keyspace
            - github.com/nextid-project/nextid/internal/sweep
            - github.com/nextid-project/nextid/internal/syncx
            - github.com/nextid-project/nextid/internal/transact$
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: state knows no feature, no engine's implementation, and neither the cluster nor the server
        engines:
          list-mode: lax
          files: ["**/internal/engine/**", "!**/enginetest/*.go", "!$test"]
          allow:
            - github.com/nextid-project/nextid/internal/clock
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/diskspace
            - github.com/nextid-project/nextid/internal/engine$
            - github.com/nextid-project/nextid/internal/engine/batching
            - github.com/nextid-project/nextid/internal/engine/table
            - github.com/nextid-project/nextid/internal/syncx
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: an engine knows nothing of what it stores
        cluster:
          list-mode: lax
          files: ["**/internal/cluster/**", "!$test"]
          allow:
            - github.com/nextid-project/nextid/generator
            - github.com/nextid-project/nextid/internal/bloom
            - github.com/nextid-project/nextid/internal/child
            - github.com/nextid-project/nextid/internal/clock
            - github.com/nextid-project/nextid/internal/cluster
            - github.com/nextid-project/nextid/internal/collection
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/engine$
            - github.com/nextid-project/nextid/internal/engine/etcd
            - github.com/nextid-project/nextid/internal/keyspace
            - github.com/nextid-project/nextid/internal/pubsub
            - github.com/nextid-project/nextid/internal/syncx
            - github.com/nextid-project/nextid/internal/transact$
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: the cluster imports no commands
        foundations:
          list-mode: lax
          files: ["**/internal/command/*.go", "**/internal/clock/*.go", "**/internal/syncx/**", "**/internal/web/*.go", "!$test"]
          allow:
            - github.com/nextid-project/nextid/internal/command/category
            - github.com/nextid-project/nextid/internal/syncx
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: these packages import nothing else of ours
        console:
          list-mode: lax
          files: ["**/internal/web/*/*.go", "!$test"]
          allow:
            - github.com/nextid-project/nextid/internal/command
            - github.com/nextid-project/nextid/internal/keyspace
            - github.com/nextid-project/nextid/internal/web
          deny:
            - pkg: github.com/nextid-project/nextid
              desc: the page and the API know the server only by its commands and the names of its keys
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
