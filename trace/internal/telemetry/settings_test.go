package telemetry

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
)

func clearEnvironment(t *testing.T) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

// No exporter is made here, so nothing is sent to any of these.
func TestOnlyAnHTTPEndpointIsUsable(t *testing.T) {
	clearEnvironment(t)
	if Open() != nil {
		t.Error("telemetry is on with no endpoint")
	}
	for endpoint, want := range map[string]bool{
		"": false, " ": false, "collector.example.com:4318": false, "http://": false, "http://:4318": false, "http://a b": false, "unix:///x": false,
		"http://collector.example.com:4318": true, " https://collector.example.com/otlp/ ": true,
	} {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		if usable(traces) != want {
			t.Errorf("%q: want %v", endpoint, want)
		}
	}
}

func TestOnlyTheLastHoldWaits(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	clearEnvironment(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
	t.Setenv("TOUBA_TELEMETRY_WAIT", "1m")
	spans, meters := otel.GetTracerProvider(), otel.GetMeterProvider()

	outer, inner := Open(), Open()
	inner.Begin("run-a", "", time.Now()).End(Ending{State: succeeded, StateChanged: true, At: time.Now()})
	inner.Close()
	inner.Close()
	if requests.Load() != 0 {
		t.Error("a run under a server waited for the collector")
	}
	if otel.GetTracerProvider() != spans || otel.GetMeterProvider() != meters {
		t.Error("a global provider was set")
	}
	outer.Close()
	if n := requests.Load(); n != 2 {
		t.Errorf("the collector got %d requests, want spans and metrics", n)
	}
}
