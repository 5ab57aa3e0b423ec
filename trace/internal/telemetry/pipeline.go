// Package telemetry turns a trace's events into OpenTelemetry spans and
// metrics, and sends them by OTLP over HTTP from goroutines of its own.
//
// It never sets otel's global providers: a model's SDK would find them there,
// and send what it likes.
package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"touba/internal/diag"
	"touba/internal/errcode"
)

const scope = "touba"

// shared is the process's one pipeline. It lives while any store is open, so a run in a server never waits
// for the collector when it ends.
var shared struct {
	sync.Mutex
	handles  int
	pipeline *pipeline
}

// A Handle keeps the pipeline alive until it is closed.
type Handle struct{ closed sync.Once }

// Open returns nil unless the environment names a collector. The pipeline is set up only when it is first
// used.
func Open() *Handle {
	if !enabled(traces) && !enabled(metrics) {
		return nil
	}
	shared.Lock()
	defer shared.Unlock()
	shared.handles++
	return new(Handle)
}

func (*Handle) pipeline() *pipeline {
	shared.Lock()
	defer shared.Unlock()
	if shared.pipeline == nil {
		shared.pipeline = newPipeline()
	}
	return shared.pipeline
}

// Close releases a handle, which may be nil. Closing the last one sends the remaining data.
func (h *Handle) Close() {
	if h == nil {
		return
	}
	h.closed.Do(func() {
		var last *pipeline
		shared.Lock()
		shared.handles--
		if shared.handles == 0 {
			last, shared.pipeline = shared.pipeline, nil
		}
		shared.Unlock()
		if last != nil {
			last.stop()
		}
	})
}

type pipeline struct {
	spans        *sdktrace.TracerProvider
	meters       *sdkmetric.MeterProvider
	tracer       trace.Tracer
	flushTimeout time.Duration
	// warnedAt is the Unix time of the last warning.
	warnedAt atomic.Int64

	runs, calls, refusals, failures, tokens, guardEvents metric.Int64Counter
	runDuration, callDuration                            metric.Float64Histogram
}

// newPipeline sets up the exporters without retries. With retries, a collector that is down would delay
// every run by the whole flush timeout.
func newPipeline() *pipeline {
	p, ctx := &pipeline{flushTimeout: flushTimeout()}, context.Background()
	// If OTEL_RESOURCE_ATTRIBUTES is malformed, the rest is still usable, and the providers report the error.
	about, _ := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", scope)), resource.WithTelemetrySDK(), resource.WithFromEnv())

	spanOptions := []sdktrace.TracerProviderOption{sdktrace.WithResource(about), sdktrace.WithIDGenerator(runIDs{})}
	if usable(traces) {
		exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))
		if p.check(err) {
			spanOptions = append(spanOptions, sdktrace.WithBatcher(spanExporter{exporter, p}))
		}
	}
	p.spans = sdktrace.NewTracerProvider(spanOptions...)
	p.tracer = p.spans.Tracer(scope)

	meterOptions := []sdkmetric.Option{sdkmetric.WithResource(about)}
	if usable(metrics) {
		options := []otlpmetrichttp.Option{otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{})}
		// Each run from the command line counts from zero, so only deltas add up.
		if variable("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE") == "" {
			options = append(options, otlpmetrichttp.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))
		}
		exporter, err := otlpmetrichttp.New(ctx, options...)
		if p.check(err) {
			meterOptions = append(meterOptions, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metricExporter{exporter, p})))
		}
	}
	p.meters = sdkmetric.NewMeterProvider(meterOptions...)
	p.makeInstruments(p.meters.Meter(scope))
	return p
}

// makeInstruments ignores errors, since only a malformed name causes one.
func (p *pipeline) makeInstruments(m metric.Meter) {
	counter := func(name, unit, description string) metric.Int64Counter {
		c, _ := m.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, _ := m.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300))
		return h
	}
	p.runs = counter("touba.runs", "{run}", "Runs that ended or paused.")
	p.calls = counter("touba.calls", "{call}", "Calls of tools, skills, strategies and agents.")
	p.refusals = counter("touba.refusals", "{event}", "Refusal events.")
	p.failures = counter("touba.failures", "{failure}", "Failures, caught or not.")
	p.guardEvents = counter("touba.guard.events", "{event}", "Events of guarded trajectories.")
	p.tokens = counter("touba.tokens", "{token}", "Tokens that model providers reported.")
	p.runDuration = seconds("touba.run.duration", "The time from a run's start or resume to its end or pause.")
	p.callDuration = seconds("touba.call.duration", "The time that a call took.")
}

// stop sends the remaining data, and gives up after the flush timeout.
func (p *pipeline) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), p.flushTimeout)
	defer cancel()
	var both sync.WaitGroup
	both.Go(func() { p.check(p.spans.Shutdown(ctx)) })
	both.Go(func() { p.check(p.meters.Shutdown(ctx)) })
	both.Wait()
}

// check reports whether err is nil. If it is not, it prints a warning, at most once a minute.
func (p *pipeline) check(err error) bool {
	now, last := time.Now().Unix(), p.warnedAt.Load()
	if err != nil && now-last >= 60 && p.warnedAt.CompareAndSwap(last, now) {
		hint := "the trace in the store is complete; check the collector and the OTEL_* variables (OTEL_METRICS_EXPORTER=none suits one that takes only spans)"
		if errors.Is(err, context.DeadlineExceeded) {
			hint = "the trace in the store is complete; TOUBA_TELEMETRY_WAIT=2s gives a slow collector longer"
		}
		warn(diag.Warningf(errcode.TelemetryNotSent, "the collector has not accepted the telemetry: %v", err).Hintf("%s", hint))
	}
	return err == nil
}

// spanExporter and metricExporter keep their errors from OpenTelemetry's global handler, which would log
// every one.
type spanExporter struct {
	sdktrace.SpanExporter
	pipeline *pipeline
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.pipeline.check(e.SpanExporter.ExportSpans(ctx, spans))
	return nil
}

type metricExporter struct {
	sdkmetric.Exporter
	pipeline *pipeline
}

func (e metricExporter) Export(ctx context.Context, data *metricdata.ResourceMetrics) error {
	e.pipeline.check(e.Exporter.Export(ctx, data))
	return nil
}

// runIDs derives a trace's identifier from its run's, which is the context's
// value under runIDs{}. A resume, in any process, then joins the same trace.
type runIDs struct{}

func (g runIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	run, _ := ctx.Value(runIDs{}).(string)
	sum := sha256.Sum256([]byte(run))
	return trace.TraceID(sum[:16]), g.NewSpanID(ctx, trace.TraceID{})
}

func (runIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}
