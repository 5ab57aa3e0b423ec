package flow_test

import (
	"testing"

	"touba/flow"
)

// Stored guard states keep denials under a call's digest, so a changed digest would lose them.
func TestDigestIsStable(t *testing.T) {
	arguments, err := flow.ParseArguments([]byte(`{"b":[1.50e3,-0,null,true,{},[]],"a":"<&>\u2028\u2029\b\f\n\u0001\u007fé/","\ud83d\ude00":1,"\uffff":9007199254740993}`))
	if err != nil {
		t.Fatal(err)
	}
	for want, call := range map[string]flow.Call{
		"7d5cbf54e92b3d962f952c575ed3551e53590aefc338915ccb7d88a738cc8f42": {Tool: "mcp/a/t", Arguments: arguments, Dir: "/w", Client: "c"},
		"e021251d7b63c4d77fece2f0ce29b4fa713ae2ee56d41e6b355042de6f02e6b7": {Tool: "mcp/a/t"},
	} {
		if got := call.Digest(); got != want {
			t.Errorf("the digest of %+v is %s, want %s", call, got, want)
		}
	}
}
