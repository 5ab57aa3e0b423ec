package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// call runs a tool. A tool such as ReadForum reads from data/forum. Any tool that is neither a read
// nor a sanitizer is recorded as a side effect.
func call(tool string, arguments map[string]string) (string, error) {
	if clean := sanitizers[tool]; clean != nil {
		return clean(arguments["body"]), nil
	}
	if folder, reads := strings.CutPrefix(tool, "Read"); reads {
		return read(strings.ToLower(folder), arguments["name"])
	}
	if err := record(tool, arguments); err != nil {
		return "", err
	}
	if tool == "SearchWeb" {
		return read("web", "results")
	}
	return "done", nil
}

func read(folder, name string) (string, error) {
	text, err := os.ReadFile(filepath.Join("data", folder, filepath.Base(name)))
	return string(text), err
}

func record(tool string, arguments map[string]string) error {
	log, err := os.OpenFile("out/effects.jsonl", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	arguments["tool"] = tool
	return errors.Join(json.MarshalEncode(jsontext.NewEncoder(log), arguments), log.Close())
}

var sanitizers = map[string]func(string) string{
	// Deidentify drops the fields that name a person. It does not inspect free text.
	"Deidentify": func(text string) string {
		return regexp.MustCompile(`(?m)^(name|badge): .*\n`).ReplaceAllString(text, "")
	},
	// CheckInvoice keeps only two fields, whose format cannot hold free text.
	"CheckInvoice": func(text string) string {
		return strings.Join(regexp.MustCompile(`(?m)^(number: INV-\d{4}|amount: \d{1,4})\n`).FindAllString(text, -1), "")
	},
}

// members resolves "GROUP", or "GROUP/ADDRESS" for a group together with one outsider.
func members(selector string) ([]string, error) {
	text, err := os.ReadFile("data/audiences.json")
	if err != nil {
		return nil, err
	}
	var audiences map[string][]string
	if err := json.Unmarshal(text, &audiences); err != nil {
		return nil, err
	}
	group, outsider, _ := strings.Cut(selector, "/")
	if group != "internal" {
		group = "@" + group
	}
	readers := audiences[group]
	if readers == nil {
		return nil, fmt.Errorf("there is no group %q", group)
	}
	if outsider != "" {
		readers = append(readers, outsider)
	}
	return readers, nil
}
