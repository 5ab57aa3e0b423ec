package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestNextTimes(t *testing.T) {
	now := time.Date(2031, 3, 7, 10, 7, 30, 0, time.UTC)
	for text, want := range map[string]string{
		"every 30s":    "2031-03-07T10:08:00Z",
		"every 5m":     "2031-03-07T10:10:00Z",
		"every 2h":     "2031-03-07T12:00:00Z",
		"30 6 * * 1-5": "2031-03-10T04:30:00Z",
		"@daily":       "2031-03-07T22:00:00Z",
	} {
		next, err := Parse(text, time.FixedZone("east", 2*3600))
		if err != nil {
			t.Fatal(text, err)
		}
		if got := next(now).UTC().Format(time.RFC3339); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"every 0s", "every day", "Every 5m", "@every 5m", "* * *", "0 0 30 2 *", "TZ=UTC", "every 5 minutes"} {
		if _, err := Parse(text, time.UTC); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestAClockThatGoesBack(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	// On this day 02:00 to 03:00 comes twice, from 00:00 and from 01:00 in UTC.
	for text, want := range map[string]string{
		"30 2 * * *":    "26 00:30, 27 01:30, 28 01:30",
		"30 2,3 * * *":  "26 00:30, 26 02:30, 27 01:30",
		"0,30 2 * * *":  "26 00:00, 26 00:30, 27 01:00",
		"30 * * * *":    "26 00:30, 26 01:30, 26 02:30",
		"30 0-23 * * *": "26 00:30, 26 01:30, 26 02:30",
	} {
		next, err := Parse(text, paris)
		if err != nil {
			t.Fatal(text, err)
		}
		var times []string
		for at := time.Date(2031, 10, 25, 23, 45, 0, 0, time.UTC); len(times) < 3; {
			at = next(at)
			times = append(times, at.UTC().Format("02 15:04"))
		}
		if got := strings.Join(times, ", "); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
