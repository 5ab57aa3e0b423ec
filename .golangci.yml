version: "2"

linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test may build its subject with any package.
      - {path: _test\.go, linters: [depguard]}
      # Methods that satisfy Value say nothing that the interface does not.
      - {path: air/value\.go, text: "exported method .*\\.Type should have comment"}
      # A diagnostic is an error, and what builds one returns it only so that calls can be chained.
      - {linters: [errcheck], text: "[.](Hintf|Notef|Suggest|Locate|At|In|note|badOperand)` is not checked"}
      - {linters: [errcheck], path: (supplychain/(drift|mcp)|flow/appa/document)\.go, text: "[.](report|point)` is not checked"}
      # MCP's newest revision deprecates roots, and the reference servers still ask for them.
      - {linters: [staticcheck], path: gate/mcpserver\.go, text: "the roots feature is deprecated"}
      # `d.Place.String()` says which string is meant.
      - {linters: [staticcheck], text: QF1008}
      # Here `real` is a path with its links resolved, and there are no complex numbers.
      - {linters: [revive], text: "redefinition of the built-in function real$"}
  settings:
    # Which package may import which: the table in docs/architecture.md, against
    # which scripts/import_rules.py tries every pair. depguard compares an import
    # only with its nearest entry, so no entry of a list may be a prefix of another.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["${config-path}/internal/**", "!${config-path}/internal/{provider,consult,gate}/**"]
          allow: [touba/internal/]
          deny: &ours [{pkg: touba/, desc: "see the table in docs/architecture.md"}]
        lang:
          list-mode: lax
          files: ["${config-path}/lang/**"]
          allow: [touba/internal/, touba/lang]
          deny: *ours
        flow:
          list-mode: lax
          files: ["${config-path}/flow/**", "!${config-path}/flow/appa/**"]
          allow: [touba/internal/, touba/flow/internal/]
          deny: *ours
        appa:
          list-mode: lax
          files: ["${config-path}/flow/appa/**"]
          allow: [touba/internal/, touba/flow]
          deny: *ours
        air:
          list-mode: lax
          files: ["${config-path}/air/**"]
          allow: [touba/internal/, touba/air, touba/flow$]
          deny: *ours
        compiler:
          list-mode: lax
          files: ["${config-path}/compiler/**"]
          allow: [touba/internal/, touba/compiler, touba/lang, touba/air, touba/flow$]
          deny: *ours
        secrets:
          list-mode: lax
          files: ["${config-path}/secrets/**"]
          allow: [touba/internal/, touba/secrets]
          deny: *ours
        sandbox:
          list-mode: lax
          files: ["${config-path}/sandbox/**"]
          allow: [touba/internal/, touba/sandbox]
          deny: *ours
        launcher:
          list-mode: lax
          files:
            - "${config-path}/sandbox/launch/**"
            - "${config-path}/sandbox/internal/wire/**"
            - "${config-path}/cmd/touba-sandbox/**"
          allow: [touba/sandbox/launch, touba/sandbox/internal/]
          deny:
            - {pkg: touba/, desc: "the launcher stays small"}
            - {pkg: github.com/seccomp, desc: "the launcher is free of cgo"}
        manifest:
          list-mode: lax
          files: ["${config-path}/manifest/**"]
          allow: [touba/internal/, touba/manifest, touba/air, touba/flow, touba/sandbox$]
          deny: *ours
        supplychain:
          list-mode: lax
          files: ["${config-path}/supplychain/**"]
          allow: [touba/internal/, touba/supplychain, touba/air, touba/flow, touba/secrets, touba/manifest]
          deny:
            - {pkg: touba/, desc: "see the table in docs/architecture.md"}
            - {pkg: os/exec, desc: "supplychain hashes, and never runs"}
        trace:
          list-mode: lax
          files: ["${config-path}/trace/**"]
          allow: [touba/internal/, touba/trace, touba/air, touba/flow$]
          deny: *ours
        provider:
          list-mode: lax
          files: ["${config-path}/gate/provider/**"]
          allow: [touba/internal/, touba/secrets, touba/sandbox$]
          deny: *ours
        consult:
          list-mode: lax
          files: ["${config-path}/gate/consult/**"]
          allow: [touba/internal/, touba/flow, touba/secrets, touba/sandbox$]
          deny: *ours
        gate:
          list-mode: lax
          files: ["${config-path}/gate/**"]
          allow: [touba/internal/, touba/flow, touba/air, touba/secrets, touba/sandbox$, touba/manifest, touba/supplychain, touba/trace]
          deny: *ours
        runner:
          list-mode: lax
          files: ["${config-path}/runner/**"]
          allow: [touba/internal/, touba/flow, touba/air, touba/secrets, touba/sandbox$, touba/manifest, touba/supplychain, touba/trace, touba/compiler, touba/runner]
          deny: *ours
        guard:
          list-mode: lax
          files: ["${config-path}/guard/**"]
          allow: [touba/internal/, touba/flow, touba/air, touba/secrets, touba/sandbox$, touba/manifest, touba/supplychain, touba/trace, touba/guard]
          deny: *ours
        sdk:
          list-mode: lax
          files: ["${config-path}/sdk/**"]
          allow: [touba/sdk/]
          deny:
            - {pkg: touba/, desc: "an SDK stands alone"}
            - {pkg: github.com/, desc: "an SDK has no dependencies"}
            - {pkg: golang.org/, desc: "an SDK has no dependencies"}
        # The rules above open all of internal/. These close what is no leaf.
        uses-gate:
          list-mode: lax
          files: ["${config-path}/**", "!${config-path}/{cmd/touba,runner,guard,gate,bench}/**"]
          deny: [{pkg: touba/gate, desc: "the gate lies below its callers, and above all else"}]
        uses-consult:
          list-mode: lax
          files: ["${config-path}/**", "!${config-path}/{cmd/touba,runner,guard,gate,gate/consult}/**"]
          deny: [{pkg: touba/gate/consult, desc: "see the table in docs/architecture.md"}]
        uses-provider:
          list-mode: lax
          files:
            - "${config-path}/**"
            - "!${config-path}/{cmd/touba,runner,guard,gate,gate/consult,gate/provider}/**"
          deny: [{pkg: touba/gate/provider, desc: "see the table in docs/architecture.md"}]
        one-gate:
          list-mode: lax
          files: ["${config-path}/runner/**", "${config-path}/guard/**"]
          deny: [{pkg: os/exec, desc: "only the gate starts a handler"}]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [touba]
