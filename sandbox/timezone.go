package sandbox

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"touba/internal/files"
)

const (
	zoneinfo  = "/usr/share/zoneinfo"
	localtime = "/etc/localtime"
	// maxZoneBytes is far above the size of any zone's file.
	maxZoneBytes = 1 << 20
)

// A timeZone is the operator's time zone. Without it a process would silently compute local times in UTC.
type timeZone struct {
	// env holds TZ, if the process needs it.
	env []string
	// file is the real path of the zone that TZ or else the system selects, and data is its contents. Both may be empty.
	file string
	data []byte
}

// localZone reads TZ as the C library does: it is a zone's name, a file, or a rule such as "JST-9".
func localZone() timeZone {
	var zone timeZone
	setting, isSet := os.LookupEnv("TZ")
	name := strings.TrimPrefix(setting, ":")
	path := localtime
	switch {
	case filepath.IsAbs(name):
		path = name
	case isSet:
		zone.env = []string{"TZ=" + setting}
		path = filepath.Join(cmp.Or(os.Getenv("TZDIR"), zoneinfo), name)
	}
	// TZ can name any file. Only one in the time zone format is passed on, so that TZ cannot expose other
	// files.
	data, err := files.Read(path, maxZoneBytes)
	if err != nil || !bytes.HasPrefix(data, []byte("TZif")) {
		return zone
	}
	zone.file, zone.data = resolveAll(path)[0].real, data
	switch {
	case !isSet || path == localtime || path == filepath.Join(zoneinfo, name):
	case zone.name() != "":
		zone.env = []string{"TZ=" + zone.name()}
	default:
		// The process cannot see that file, and gets a copy as its /etc/localtime.
		zone.env = nil
	}
	return zone
}

// name returns the zone's name in the system's database, or "" if its file lies elsewhere.
func (z timeZone) name() string {
	if name, found := strings.CutPrefix(z.file, zoneinfo+"/"); found {
		return name
	}
	return ""
}

// hostZoneEnv returns the variables that select the zone, for a process that sees files where the host has them.
func hostZoneEnv() (env []string) {
	for _, name := range []string{"TZ", "TZDIR"} {
		if value, isSet := os.LookupEnv(name); isSet {
			env = append(env, name+"="+value)
		}
	}
	return env
}
