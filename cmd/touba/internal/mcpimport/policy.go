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

// A subject is something of a server's that needs a contract: its canonical id, and what the server says that it is.
type subject struct{ ID, About string }

// contractsText returns the text to add to a flow policy, in which results have the rank lowest.
func contractsText(server string, subjects []subject, lowest string) []byte {
	text := fmt.Appendf(nil, policyHeader, server)
	for _, s := range subjects {
		text = fmt.Appendf(text, contract, diag.Printable(s.About), s.ID, lowest)
	}
	return text
}
