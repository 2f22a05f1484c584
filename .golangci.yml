version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    # Imports point downwards.
    depguard:
      rules:
        pure:
          files: ["**/internal/{flow,seal,contract,policy,value,view}/*.go", "!$test"]
          list-mode: lax
          allow:
            - example.com/cordon/internal/contract
            - example.com/cordon/internal/digest
            - example.com/cordon/internal/fault
            - example.com/cordon/internal/policy
            - example.com/cordon/internal/redact
            - example.com/cordon/internal/text
            - example.com/cordon/internal/value
            - example.com/cordon/internal/view
          deny:
            - {pkg: example.com/cordon, desc: what a reviewer must read stays small}
            - {pkg: os, desc: these packages do no I/O}
            - {pkg: net/http, desc: these packages do no I/O}
        plan:
          files: ["**/internal/{plan,policyfile}/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: os, desc: planning does no I/O}
            - {pkg: net, desc: planning does no I/O}
        plumbing:
          files: ["**/internal/{digest,event,fault,store,terminal,text}/*.go", "!$test"]
          list-mode: lax
          allow:
            - example.com/cordon/internal/digest
            - example.com/cordon/internal/fault
            - example.com/cordon/internal/text
          deny:
            - {pkg: example.com/cordon, desc: everything else stands on these packages}
        sandboxes:
          files: ["**/internal/sandbox/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: example.com/cordon/internal/engine, desc: a sandbox runs one task and knows no schedule}
            - {pkg: example.com/cordon/internal/flow, desc: a sandbox runs one task and knows no exposure}
            - {pkg: example.com/cordon/internal/release, desc: a sandbox has no say in what comes out}
            - {pkg: example.com/cordon/internal/trust, desc: a sandbox has no say in what is endorsed}
        deciders:
          files: ["**/internal/{egress,engine,policyfile,release,trust}/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: example.com/cordon/internal/sandbox, desc: one decision serves every kind of sandbox}
        front-ends:
          files: ["**/internal/{cli,e2b,mcp,serve}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: example.com/cordon/internal/run$, desc: a front end runs things only through package cordon}
            - {pkg: example.com/cordon/internal/plan, desc: a front end runs things only through package cordon}
            - {pkg: example.com/cordon/internal/sandbox/vm$, desc: a front end runs things only through package cordon}
            - {pkg: example.com/cordon/internal/sandbox/wasm, desc: a front end runs things only through package cordon}
        below-the-front-ends:
          files: ["**/internal/**", "!**/internal/{cli,e2b,mcp,serve}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: example.com/cordon$, desc: only front ends use the public package}
            - {pkg: example.com/cordon/internal/cli, desc: it is a front end}
            - {pkg: example.com/cordon/internal/mcp, desc: it is a front end}
            - {pkg: example.com/cordon/internal/e2b, desc: it is a front end}
            - {pkg: example.com/cordon/internal/serve, desc: it is a front end}
        wasmtime:
          files: ["$all", "!**/internal/sandbox/wasm/exec/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/bytecodealliance/wasmtime-go, desc: only the executor links Wasmtime}
    nolintlint:
      require-explanation: true
      require-specific: true
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
