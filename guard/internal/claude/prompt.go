package claude

import (
	"crypto/rand"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"touba/flow"
	"touba/guard"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// prompt labels what a prompt brings with it. Not every prompt is the user's.
func (s *step) prompt() (reply, error) {
	if err := s.settle(s.ctx, s.session, s.agent); err != nil {
		return reply{}, err
	}
	notices := strings.Split(s.Prompt, noticeTag)[1:]
	for _, notice := range notices {
		if err := s.checkNotice(notice); err != nil {
			return reply{}, err
		}
	}
	if len(notices) > 0 {
		return reply{}, nil
	}
	// An interrupted turn has no stop.
	if _, err := s.stop(); err != nil {
		return reply{}, err
	}
	return reply{}, s.admitMentions(s.Prompt)
}

var mention = regexp.MustCompile(`@"([^"]+)"|@((?:\\ |\S)+)`)

// mentioned returns every path that the client could take a text to mention, and more.
func mentioned(text string) (names []string) {
	const longest = 4096
	for at := strings.IndexByte(text, '@'); at >= 0; at = strings.IndexByte(text, '@') {
		window := text[at:min(len(text), at+longest)]
		text = text[at+1:]
		match := mention.FindStringSubmatch(window)
		if match == nil || !strings.HasPrefix(window, match[0]) {
			continue
		}
		name := match[1] + strings.ReplaceAll(match[2], `\ `, " ")
		// The name may end at any punctuation, or before "#L1".
		for end, r := range name {
			if end > 0 && r != '/' && (r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r)) {
				names = append(names, name[:end])
			}
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// admitMentions labels the files that a text mentions as `@file`. The client
// is told to attach none, and this holds even where it does.
func (s *step) admitMentions(text string) error {
	for _, name := range mentioned(text) {
		path := s.absolute(strings.TrimSpace(name))
		// Of a folder, only the names in it are attached.
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}
		real, err := s.reach(path, false)
		if err == nil {
			err = s.admitFile(append(s.namesOf(real), path)...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// admitFile gives the agent the label that a Read of the file would, or refuses the file.
func (s *step) admitFile(paths ...string) error {
	for _, path := range slices.Compact(paths) {
		if label, folder := s.changed.Beyond(s.agent.label).Of(path); folder != "" {
			if err := s.agent.Narrow(s.ctx, "a file that a restricted session changed", label); err != nil {
				return err
			}
		}
		label, ok := s.fileLabel(path, s.agent.label)
		if ok && !covers(s.agent.label, label) {
			if err := s.agent.Narrow(s.ctx, "a file that was attached without a call", label); err != nil {
				return err
			}
		}
		if ok {
			continue
		}
		in, id := input{}, "attached-"+rand.Text()
		in.set("file_path", path)
		decision, err := s.ask(id, "Read", in)
		if err != nil {
			return err
		}
		if r := decision.Release; r == nil || r.Sanitizer != "" || r.Withhold {
			return diag.Errorf(errcode.ClaudeDataUnlabelled, "the policy does not let %s be attached", path).Hintf("leave the @ out, and have the agent use Read")
		}
		if _, err := s.agent.Finish(s.ctx, guard.Result{Call: flow.Call{ID: id}, Outcome: flow.Succeeded}); err != nil {
			return err
		}
	}
	return nil
}

// instructions labels a CLAUDE.md, or a file that one imports. The event cannot
// stop that, and may not say whose context it is, so every agent at work gets the label.
func (s *step) instructions() (reply, error) {
	real, _, _ := files.Resolve(s.File)
	for _, a := range s.session.agents {
		if a != s.agent && (s.Agent != "" || !a.running || a.parent == nil) {
			continue
		}
		each := *s
		each.agent = a
		_, err := each.reach(s.File, false)
		if err == nil {
			err = each.admitFile(append(s.namesOf(real), s.File)...)
		}
		if err != nil {
			err = a.Narrow(s.ctx, "instructions from a file that may not be read", flow.Label{Trust: s.policy.Chain.Lowest(), Audience: flow.Only(flow.Readers{})})
		}
		if err == nil {
			err = s.settle(s.ctx, s.session, a)
		}
		if err != nil {
			s.broken = err
			return reply{}, err
		}
	}
	return reply{}, nil
}
