package telemetry

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// defaultWait is long enough for a TLS handshake with a collector on the same continent.
const defaultWait = 300 * time.Millisecond

// These are the signals, as they are written in the names of variables.
const (
	traces  = "TRACES"
	metrics = "METRICS"
)

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// setting returns a signal's own OTLP variable, or else the common one.
func setting(signal, name string) string {
	return cmp.Or(variable("OTEL_EXPORTER_OTLP_"+signal+"_"+name), variable("OTEL_EXPORTER_OTLP_"+name))
}

// enabled reports whether a signal has an endpoint and is not turned off.
func enabled(signal string) bool {
	return setting(signal, "ENDPOINT") != "" && !strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true") &&
		!strings.EqualFold(variable("OTEL_"+signal+"_EXPORTER"), "none")
}

// usable reports whether a signal is enabled with valid settings, and warns about invalid ones. The
// exporters would silently use their defaults instead, and send the data to another address.
func usable(signal string) bool {
	if !enabled(signal) {
		return false
	}
	exporters := strings.ReplaceAll(strings.ToLower(variable("OTEL_"+signal+"_EXPORTER")), " ", "")
	var cause, hint string
	switch address, err := url.Parse(setting(signal, "ENDPOINT")); {
	case err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https":
		cause, hint = "the OTLP endpoint is not an http or https URL", "write it as in OTEL_EXPORTER_OTLP_ENDPOINT=https://collector.example.com:4318"
	case setting(signal, "PROTOCOL") == "grpc":
		cause, hint = "touba does not speak OTLP over gRPC", "set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and name the collector's HTTP port"
	case exporters != "" && !slices.Contains(strings.Split(exporters, ","), "otlp"):
		cause, hint = "touba has only the otlp exporter", "set OTEL_"+signal+"_EXPORTER to otlp, or to none"
	default:
		return true
	}
	warn(diag.Warningf(errcode.TelemetrySettingInvalid, "no %s are sent: %s", strings.ToLower(signal), cause).Hintf("%s", hint))
	return false
}

// flushTimeout returns how long a process may wait at its end for telemetry to be sent.
func flushTimeout() time.Duration {
	text := variable("TOUBA_TELEMETRY_WAIT")
	if text == "" {
		return defaultWait
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		warn(diag.Warningf(errcode.TelemetrySettingInvalid, "TOUBA_TELEMETRY_WAIT is %q, so %v applies", text, defaultWait).Hintf("write a time such as 2s"))
		return defaultWait
	}
	return d
}

func warn(d *diag.Diagnostic) { fmt.Fprint(os.Stderr, d.Render(false)) }
