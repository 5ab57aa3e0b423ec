package claude

import _ "embed" // for the starter policy

// Starter is a policy for Claude Code's own tools that asks no model.
//
//go:embed starter.toml
var Starter []byte
