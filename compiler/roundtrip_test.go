package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"touba/air"
	"touba/compiler"
	"touba/internal/value"
)

// sameMeaning takes an empty list or map for an absent one. Nothing else may differ,
// so a pointer to an empty struct is not nil, and neither is a literal "", 0 or false.
var sameMeaning = cmpopts.EquateEmpty()

// fill sets a value at random, with a strong liking for what is present but empty.
// It works by reflection, so a new field of the AIR is covered as soon as it is declared.
func fill(t *testing.T, r *rand.Rand, v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.Struct:
		empty := depth > 1 && r.IntN(3) == 0 || depth > 12
		for i := 0; i < v.NumField() && !empty; i++ {
			if r.IntN(2) == 0 {
				fill(t, r, v.Field(i), depth+1)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, r, v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		if n := r.IntN(3); v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fill(t, r, v.Index(i), depth+1)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(3) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, r, key, depth+1)
			fill(t, r, value, depth+1)
			v.SetMapIndex(key, value)
		}
	case reflect.Interface:
		v.Set(reflect.ValueOf(pick[any](r, "", "x", 0.0, 0.5, false, true)))
	case reflect.String:
		v.SetString(pick(r, "", "x", `"body":[`))
	case reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case reflect.Int, reflect.Int64:
		v.SetInt(pick[int64](r, 0, 1, value.MaxInt))
	case reflect.Float64:
		v.SetFloat(pick(r, 0, -0.1))
	default:
		t.Fatalf("teach fill to make a %s", v.Type())
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func TestAnyAIRIsReadAsItWasWritten(t *testing.T) {
	for seed := range uint64(2000) {
		var written, read air.Program
		fill(t, rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&written).Elem(), 0)
		document, err := written.Marshal()
		if err == nil {
			err = json.Unmarshal(document, &read)
		}
		if err != nil || !cmp.Equal(written, read, sameMeaning) {
			t.Fatalf("seed %d: %v\n%s", seed, err, cmp.Diff(written, read, sameMeaning))
		}
	}
}

// bareSource returns a program in which each clause is absent, or in its barest form, or nearly so.
func bareSource(r *rand.Rand) string {
	one := func(choices ...string) string { return pick(r, choices...) }
	var b strings.Builder
	write := func(lines ...string) {
		for _, line := range lines {
			if line != "" {
				b.WriteString(strings.ReplaceAll(line, "\t", "    ") + "\n")
			}
		}
	}
	policy := func(indent string) string {
		return one("", "", indent+`with role as "r"`, indent+"with timeout_ms as 1", indent+`with distinct_from as "previous"`, indent+`with exclude_signers as "r"`)
	}
	checked := r.IntN(2) == 0
	flow := func(clauses ...string) string {
		if !checked {
			return ""
		}
		return one(clauses...)
	}
	write("module m", one("", fmt.Sprintf("limits run\n\t%s as 1", pick(r, air.Budgets()...))),
		flow("", "trust_chain trusted"), "memory Notes", "enum One\n\tonly", "type Box",
		"\tn is "+one("Int", "Int min 0", "Int max 0", "Float min 0 max 0")+" default 0",
		"\tt is Text "+one("", "length 0", "length 0..0")+` default ""`,
		"\tl is List of Int "+one("", "length 0")+" default []",
		"\to is Optional of Int default none(Int)\n\tb is Boolean",
		"tool T\n\tgives Int", one("", `	description ""`), one("", "\trequires human_approval", "\trequires secret_read\n\tsecrets K"),
		one("", "\thuman.approve\n"+policy("\t\t")),
		flow("\tflow neutral", "\tflow\n\t\t"+one("delta none", "delta trust trusted", `delta audience "public"`, `requires audience contains "public"`,
			"requires trust trusted", `requires effects excludes "e"`, `effects "e"`, "sanitizes trust from trusted to trusted", `sanitizes audience from "public" to "public"`)),
		flow("", "authority Boss\n\trole \"r\"\n"+one("", "\tcovers T\n")+"\tpermits "+one("trust_below trusted", `audience_missing "public"`, `effects_containing "e"`, `attention "*"`)),
		"skill K\n\tgives Int\n\tuses T\n\tdo\n\t\tgive 0", one("", "\ton failure handler\n\t\t"+one("stop", "fallback T")),
		"agent A\n\tresponsibility \"r\"\n\tgives One", one("", "\tuses T"), one("", "\tcallable_by strategy S"), one("", "\tmemory Notes read"),
		flow("", "\tflow\n\t\tsanitizes trust from trusted to trusted"),
		"strategy S\n\ttakes x as Text\n\tuses T", flow("", "\tflow\n\t\tinput x "+one("trust trusted", `audience "public"`)), "\tdo")
	for i := range 1 + r.IntN(4) {
		name, value := fmt.Sprint("v", i), one(`""`, "0", "0.0", "false", `f""`, "none(Int)", "One.only", "record Box { b as false }")
		write(one("\t\tT", "\t\tshow\n\t\t\twith message as \"\"", "\t\task\n\t\t\twith prompt as \"\"\n\t\t\tinto "+name,
			"\t\thuman."+one("approve", "review")+"\n\t\t\twith context as "+value+"\n\t\t\tinto "+name+"\n"+policy("\t\t\t")+one("", "\n\t\t\ton rejected\n\t\t\t\tgive"),
			"\t\tbind "+name+" as List of Int = []", "\t\tif false\n\t\t\tgive "+one("", value), "\t\tfor c in [0]\n\t\t\tstop",
			"\t\tmatch One.only\n\t\t\tcase One.only\n\t\t\t\tT",
			"\t\tparallel T\n\t\t\teach c in [0]\n\t\t\tmax_concurrency 1\n\t\t\tmax_items 1\n\t\t\tinto "+name))
	}
	write(one("", "trigger G\n\t"+one(`on schedule "every 1m"`, `on request GET "/"`)+"\n\truns strategy S\n\twith x as \"\"\n\tlimits\n\t\tmax_runs_per_day as 1\n\t\ttimeout_ms as 1"))
	return b.String()
}

func TestAnyProgramMeansTheSameAfterLoading(t *testing.T) {
	for seed := range uint64(500) {
		source := bareSource(rand.New(rand.NewPCG(seed, 0)))
		compiled, diags := compiler.Compile([]compiler.Source{{Path: "m.tb", Text: []byte(source)}})
		if compiled == nil {
			t.Fatalf("seed %d: %v\n%s", seed, diags, source)
		}
		document, err := compiled.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		loaded, err := air.Load(document)
		if err != nil || !cmp.Equal(compiled, loaded, sameMeaning) || !cmp.Equal(compiler.CallSites(compiled), compiler.CallSites(loaded)) {
			t.Fatalf("seed %d: %v\n%s\n%s", seed, err, source, cmp.Diff(compiled, loaded, sameMeaning))
		}
	}
}
