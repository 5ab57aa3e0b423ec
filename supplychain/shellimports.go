package supplychain

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"touba/internal/cmdline"
	"touba/internal/files"
)

// shellImports returns the project's files that a shell script sources, runs, or gives to an interpreter.
// Files outside the project are the system's programs, which no lock pins. A relative path is taken to start at cwd.
func (s *inventory) shellImports(source, dir, cwd string) (places []string) {
	script, _ := syntax.NewParser().Parse(strings.NewReader(source), "") // The statements before a syntax error still run.
	for node := range syntax.Preorder(script) {
		call, isCall := node.(*syntax.CallExpr)
		if !isCall {
			continue
		}
		var words []string
		for _, word := range call.Args {
			words = append(words, literalText(word.Parts, inProject(s.layout, dir)))
		}
		for _, name := range loadedByCommand(words) {
			place := s.firstExisting(joinPath(cwd, name))
			if name != "" && place != "" && files.Within(inProject(s.layout, place), s.layout.Dir) {
				places = append(places, place)
			}
		}
	}
	return places
}

// loadedByCommand returns the files that one shell command loads as code.
func loadedByCommand(words []string) []string {
	for len(words) > 0 && slices.Contains([]string{"exec", "command", "env"}, words[0]) {
		words = words[1:]
	}
	if len(words) == 0 {
		return nil
	}
	if words[0] == "." || words[0] == "source" {
		return words[1:min(2, len(words))]
	}
	line, _ := cmdline.Read(words[0], words[1:])
	loaded := slices.Concat(line.Loaded, []string{line.Script})
	if strings.Contains(words[0], "/") {
		loaded = append(loaded, words[0])
	}
	return loaded
}

// computedText stands for a part of a word that is known only when the script runs. No file has it in its name.
const computedText = "\x00"

// literalText returns the text of a shell word. It takes `$(dirname ...)` for the script's own folder, as is the idiom.
func literalText(parts []syntax.WordPart, scriptDir string) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += literalText(part.Parts, scriptDir)
		default:
			if !callsDirname(part) {
				return computedText
			}
			text += scriptDir
		}
	}
	return text
}

func callsDirname(part syntax.WordPart) bool {
	substitution, ok := part.(*syntax.CmdSubst)
	if !ok || len(substitution.Stmts) != 1 {
		return false
	}
	call, ok := substitution.Stmts[0].Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && path.Base(call.Args[0].Lit()) == "dirname"
}
