// Package schedule parses the text of `on schedule`, which is an interval or a
// cron line, into a function that gives the next time. Cron lines are parsed by
// robfig/cron, with one correction for the hour that repeats when daylight saving time ends.
package schedule

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"touba/internal/lazy"
)

// A Schedule returns the first time after the given one at which a trigger fires.
// Its times do not depend on when the server started, so a restart does not repeat one.
type Schedule func(after time.Time) time.Time

var (
	interval = lazy.Regexp(`^every\s+(\d{1,9})\s*([smh])$`)
	units    = map[string]int64{"s": 1, "m": 60, "h": 3600}
)

// Parse reads an interval such as "every 5m", which counts from the Unix epoch,
// or a cron line of five fields, whose times are in the given zone.
func Parse(text string, zone *time.Location) (Schedule, error) {
	if m := interval().FindStringSubmatch(text); m != nil {
		n, _ := strconv.ParseInt(m[1], 10, 64)
		seconds := n * units[m[2]]
		if seconds == 0 {
			return nil, errors.New("its interval is zero")
		}
		return func(after time.Time) time.Time { return time.Unix((after.Unix()/seconds+1)*seconds, 0) }, nil
	}
	// The library also accepts "@every", which counts from the server's start, and "TZ=", which would override the manifest.
	if strings.Contains(strings.ToLower(text), "every") || strings.Contains(text, "TZ=") {
		return nil, errors.New("it is neither an interval in s, m or h nor a cron line")
	}
	line, err := cron.ParseStandard(text)
	if err != nil {
		return nil, err
	}
	// When the clocks go back, a line for certain hours fires only once. A line for every hour fires in both.
	const allHours = 1<<24 - 1
	spec, _ := line.(*cron.SpecSchedule)
	hourly := spec != nil && spec.Hour&allHours == allHours
	next := func(after time.Time) time.Time {
		at := line.Next(after.In(zone))
		for !hourly && repeated(at) {
			at = line.Next(at)
		}
		return at
	}
	if next(time.Now()).IsZero() {
		return nil, errors.New("it names a day that never comes")
	}
	return next, nil
}

// repeated reports whether this local time has already occurred, before the clocks went back.
func repeated(at time.Time) bool {
	change, _ := at.ZoneBounds()
	_, before := change.Add(-time.Second).Zone()
	_, now := at.Zone()
	return !change.IsZero() && at.Sub(change) < time.Duration(before-now)*time.Second
}
