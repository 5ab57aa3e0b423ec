package supplychain

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"touba/supplychain/internal/authority"
)

// emptyIsAbsent lists the fields whose readers treat an empty value like an absent one.
// Every other field has to keep the difference, so a new field fails here until it is judged.
var emptyIsAbsent = map[string]bool{
	"lockFile.Platforms": true, "content.Authority": true, "content.Sources": true, "content.Policy": true, "content.Handlers": true,
	"content.Servers": true, "content.Files": true, "content.DependencyArtifacts": true, "content.Secrets": true,
	"handler.Args": true, "handler.Code": true, "platformPins.Executables": true,
	"runtimePins.Interpreters": true, "runtimePins.Installed": true, "review.Reviewers": true, "review.Evidence": true,
	"Server.Client": true, "Server.Tools": true, "Server.Prompts": true, "Server.Templates": true,
}

// TestAnyLockSurvivesWriting fills every field by reflection, and favours the values that an encoder may drop.
func TestAnyLockSurvivesWriting(t *testing.T) {
	for seed := range uint64(2000) {
		var written, loaded lockFile
		fill(rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&written).Elem())
		data, err := written.encode()
		if err == nil {
			err = json.Unmarshal(data, &loaded)
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if where := difference(reflect.ValueOf(written), reflect.ValueOf(loaded), "lockFile"); where != "" {
			t.Fatalf("seed %d: %s differs after loading:\n%s", seed, where, data)
		}
		before, _ := written.reviewDigest()
		if after, _ := loaded.reviewDigest(); before != after {
			t.Fatalf("seed %d: a review would be void after loading:\n%s", seed, data)
		}
	}
}

func fill(r *rand.Rand, v reflect.Value) {
	switch v.Interface().(type) {
	case time.Time:
		if r.IntN(2) == 0 {
			v.Set(reflect.ValueOf(time.Unix(r.Int64N(1<<32), 0).UTC()))
		}
		return
	case authority.Facts:
		v.Set(reflect.ValueOf(authority.Facts{"fact": anyJSON(r)}))
		return
	}
	switch size := r.IntN(4) - 1; v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(r, v.Field(i))
		}
	case reflect.Pointer:
		if size >= 0 {
			v.Set(reflect.New(v.Type().Elem()))
		}
		if size > 0 {
			fill(r, v.Elem())
		}
	case reflect.Slice:
		if size >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), size, size))
		}
		for i := range v.Len() {
			fill(r, v.Index(i))
		}
	case reflect.Map:
		if size >= 0 {
			v.Set(reflect.MakeMap(v.Type()))
		}
		for i := range size {
			element := reflect.New(v.Type().Elem()).Elem()
			fill(r, element)
			v.SetMapIndex(reflect.ValueOf(fmt.Sprint("key", i)).Convert(v.Type().Key()), element)
		}
	case reflect.Interface:
		v.Set(reflect.ValueOf(anyJSON(r)))
	case reflect.String:
		v.SetString([]string{"", "text", "é \"\n"}[r.IntN(3)])
	case reflect.Int:
		v.SetInt(r.Int64N(3))
	case reflect.Bool:
		v.SetBool(size > 0)
	default:
		panic("fill does not know " + v.Type().String())
	}
}

func anyJSON(r *rand.Rand) any {
	values := []any{"", "text", 0.0, 1.5, false, true, []any{}, []any{""}, map[string]any{}, map[string]any{"key": []any{}}}
	return values[r.IntN(len(values))]
}

// difference returns the field in which two values differ in meaning, or "".
func difference(a, b reflect.Value, field string) string {
	switch a.Kind() {
	case reflect.Struct:
		if a.Type() == reflect.TypeFor[time.Time]() {
			break
		}
		for i := range a.NumField() {
			if where := difference(a.Field(i), b.Field(i), a.Type().Name()+"."+a.Type().Field(i).Name); where != "" {
				return where
			}
		}
		return ""
	case reflect.Pointer:
		if !a.IsNil() && !b.IsNil() {
			return difference(a.Elem(), b.Elem(), field)
		}
	case reflect.Slice, reflect.Map:
		if a.Len() != b.Len() || a.IsNil() != b.IsNil() && !emptyIsAbsent[field] {
			return field
		}
		for key, element := range a.Seq2() {
			var other reflect.Value
			if a.Kind() == reflect.Map {
				other = b.MapIndex(key)
			} else {
				other = b.Index(int(key.Int()))
			}
			if where := difference(element, other, field); where != "" {
				return where
			}
		}
		return ""
	}
	if !reflect.DeepEqual(a.Interface(), b.Interface()) {
		return field
	}
	return ""
}
