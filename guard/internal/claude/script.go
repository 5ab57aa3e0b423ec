package claude

import (
	"crypto/rand"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// unwrap takes apart the script in which the client wraps a command of the Bash tool:
//
//	SET-UP && eval 'COMMAND' < /dev/null && pwd -P >| FILE
//
// It returns the command, and the file in which the client expects the new working
// folder. The set-up loads the user's aliases and functions, and is dropped.
func unwrap(script string) (command, dirFile string, ok bool) {
	// The parser drops a carriage return before a line feed even within quotes, so a random word stands in for it.
	carriageReturn := rand.Text()
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(script, "\r", carriageReturn)), "")
	if err != nil || len(file.Stmts) == 0 {
		return "", "", false
	}
	rest, pwd := splitLast(file.Stmts[len(file.Stmts)-1])
	if rest == nil {
		return "", "", false
	}
	_, eval := splitLast(rest)
	evalWords, pwdWords := literalWords(eval), literalWords(pwd)
	if len(evalWords) < 2 || evalWords[0] != "eval" || strings.Join(pwdWords, " ") != "pwd -P" {
		return "", "", false
	}
	// The client sometimes escapes the "<", which makes the redirection two more arguments of eval.
	if more := strings.Join(evalWords[2:], " "); more != "" && more != "< /dev/null" {
		return "", "", false
	}
	if len(pwd.Redirs) != 1 || pwd.Redirs[0].Op != syntax.RdrClob {
		return "", "", false
	}
	dirFile, ok = literal(pwd.Redirs[0].Word)
	return strings.ReplaceAll(evalWords[1], carriageReturn, "\r"), dirFile, ok
}

// dirMark is in every script that wraps a command of the Bash tool.
const dirMark = " && pwd -P >| "

// splitLast splits `REST && LAST`. For any other statement, rest is nil.
func splitLast(stmt *syntax.Stmt) (rest, last *syntax.Stmt) {
	if list, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && list.Op == syntax.AndStmt {
		return list.X, list.Y
	}
	return nil, stmt
}

// literalWords returns the words of a simple command, or nil if one of them needs expansion.
func literalWords(stmt *syntax.Stmt) (words []string) {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok {
		return nil
	}
	for _, word := range call.Args {
		text, ok := literal(word)
		if !ok {
			return nil
		}
		words = append(words, text)
	}
	return words
}

// literal removes the quotes from a word. It fails for a word that has an expansion in it.
func literal(word *syntax.Word) (string, bool) {
	plain := true
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node.(type) {
		case nil, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		default:
			plain = false
		}
		return plain
	})
	if !plain {
		return "", false
	}
	fields, err := expand.Fields(nil, word)
	if err != nil || len(fields) != 1 {
		return "", false
	}
	return fields[0], true
}

// shellQuote quotes a path as one word for /bin/sh.
func shellQuote(path string) string {
	quoted, err := syntax.Quote(path, syntax.LangPOSIX)
	if err != nil {
		// POSIX has no escape for a control character, so this falls back to the syntax of Bash.
		quoted, _ = syntax.Quote(path, syntax.LangBash) // That fails only for a NUL, which no path has.
	}
	return quoted
}
