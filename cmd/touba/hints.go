package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"touba/internal/lazy"
)

// invoked is the command that the user typed. It is nil until the command line is read.
var invoked *cobra.Command

// suggestedCommand matches a `touba secret` or `touba lock` command in a hint.
var suggestedCommand = lazy.Regexp("`touba (secret|lock) [^`]+`")

// withFileFlags adds the user's own file flags, such as --secrets, to each command that a hint suggests.
// Without them the suggested command would act on the default files, and could overwrite another
// environment's secret or lock.
func withFileFlags(hint string) string {
	if invoked == nil {
		return hint
	}
	return suggestedCommand().ReplaceAllStringFunc(hint, func(quoted string) string {
		line := strings.Trim(quoted, "`")
		words := strings.Fields(line)
		suggested, _, err := invoked.Root().Find(words[1:3])
		if err != nil {
			return quoted
		}
		for _, name := range []string{"directory", "air", "manifest", "config", "lock", "secrets"} {
			given := invoked.Flag(name)
			if given == nil || !given.Changed || suggested.Flag(name) == nil || slices.Contains(words, "--"+name) {
				continue
			}
			line += " --" + name + " " + shellWord(given.Value.String())
		}
		return "`" + line + "`"
	})
}
