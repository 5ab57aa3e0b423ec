package runner_test

import (
	"strings"
	"testing"
)

func TestAModelsFractionIsNoInt(t *testing.T) {
	eachAPI(t, func(p *project, m *model) {
		verdict := func(amount string) string { return `{"pay": true, "amount": ` + amount + `}` }
		for _, reply := range []func(amount string) turn{
			func(amount string) turn { return turn{text: verdict(amount)} },
			func(amount string) turn {
				return turn{calls: []string{"final_answer", `{"result": ` + verdict(amount) + `}`}}
			},
		} {
			m.will(reply("18.0000000000000000001"))
			p.delegate().ends(1, "AgentInterfaceResultTypeMismatch")
			m.will(reply("18.0"))
			p.same("the answer", p.delegate().ends(0, "completed").Result, "map[amount:18 pay:true]")
		}
	})
}

func TestAPayloadsFractionIsNoInt(t *testing.T) {
	s := newServedProject(t).serve()
	for wait, status := range map[string]string{"60000.0000000000000001": "4", "60000.0": "202"} {
		if got := s.post("event-"+status, "/refunds", `{"word": "w", "wait": `+wait+`}`).String(); !strings.HasPrefix(got, status) {
			t.Errorf("%s: %s", wait, got)
		}
	}
}
