package mcpimport

import (
	"fmt"

	"touba/internal/diag"
)

// emptyPolicy allows nothing.
const emptyPolicy = "[policy]\nversion = 2\n"

const policyHeader = `
# The contracts of the MCP server %s, drafted by touba mcp import. Each blocks
# its calls until you complete it: say what its result is and who will see its
# arguments, then remove the line that requires "blocked".
`

const contract = `
# %.110s
[[policy.tool]]
name = %q
delta = { trust = %q }
requires.audience.contains = ["public"]
requires.attention = ["blocked"]
`

// A subject is a tool, prompt or resource that needs a contract. It has its canonical id and the server's description.
type subject struct{ ID, About string }

// contractsText returns the text to add to a flow policy, where lowest is the trust that results get.
func contractsText(server string, subjects []subject, lowest string) []byte {
	text := fmt.Appendf(nil, policyHeader, server)
	for _, s := range subjects {
		text = fmt.Appendf(text, contract, diag.Printable(s.About), s.ID, lowest)
	}
	return text
}
