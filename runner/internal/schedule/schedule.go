// Package schedule reads the text of `on schedule`.
package schedule

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// A Schedule gives the first time after the given one at which a trigger fires.
// Its times do not depend on when a server started, so a restart repeats none.
type Schedule func(after time.Time) time.Time

var (
	interval = regexp.MustCompile(`^every\s+(\d{1,9})\s*([smh])$`)
	units    = map[string]int64{"s": 1, "m": 60, "h": 3600}
)

// Parse reads "every 5m", which counts from the Unix epoch, or a cron line of five fields, which is read in the zone.
func Parse(text string, zone *time.Location) (Schedule, error) {
	if m := interval.FindStringSubmatch(text); m != nil {
		n, _ := strconv.ParseInt(m[1], 10, 64)
		seconds := n * units[m[2]]
		if seconds == 0 {
			return nil, errors.New("its interval is zero")
		}
		return func(after time.Time) time.Time { return time.Unix((after.Unix()/seconds+1)*seconds, 0) }, nil
	}
	if strings.Contains(strings.ToLower(text), "every") || strings.Contains(text, "TZ=") {
		return nil, errors.New("it is neither an interval in s, m or h nor a cron line")
	}
	line, err := cron.ParseStandard(text)
	if err != nil {
		return nil, err
	}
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

// repeated reports whether the clock has shown this time already, before it was put back.
func repeated(at time.Time) bool {
	change, _ := at.ZoneBounds()
	_, before := change.Add(-time.Second).Zone()
	_, now := at.Zone()
	return !change.IsZero() && at.Sub(change) < time.Duration(before-now)*time.Second
}
