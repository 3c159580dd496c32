package main

import (
	"fmt"
	"time"

	"github.com/ferrymq/ferry/protocol/bench"
)

// benchReport is what `ferry bench` prints.
type benchReport struct {
	Protocol          bench.Protocol `json:"protocol"`
	Address           string         `json:"address"`
	Producers         int            `json:"producers"`
	Consumers         int            `json:"consumers"`
	BodyBytes         int            `json:"bodyBytes"`
	Persistent        bool           `json:"persistent"`
	Seconds           float64        `json:"seconds"`
	Sent              int64          `json:"sent"`
	Received          int64          `json:"received"`
	Lost              int64          `json:"lost"`
	Duplicated        int64          `json:"duplicated"`
	OutOfOrder        int64          `json:"outOfOrder"`
	MessagesPerSecond float64        `json:"messagesPerSecond"`
	BytesPerSecond    float64        `json:"bytesPerSecond"`
	// LatencyMicros has the keys of benchPercentiles.
	LatencyMicros map[string]float64 `json:"latencyMicroseconds"`
	Error         string             `json:"error,omitempty"`

	paced bool
}

var benchPercentiles = []struct {
	name    string
	percent float64
}{{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p99.9", 99.9}, {"max", 100}}

func newBenchReport(load *bench.Load, result *bench.Result, failure error) *benchReport {
	r := &benchReport{
		Protocol: load.In.Protocol, Address: load.In.Address, Producers: load.Producers, Consumers: load.Consumers,
		BodyBytes: load.BodyBytes, Persistent: load.Persistent, Seconds: max(result.Elapsed, time.Microsecond).Seconds(),
		Sent: result.Sent, Received: result.Received, Lost: result.Lost, Duplicated: result.Duplicated, OutOfOrder: result.OutOfOrder,
		LatencyMicros: map[string]float64{}, paced: load.Rate > 0,
	}
	r.MessagesPerSecond = float64(r.Received) / r.Seconds
	r.BytesPerSecond = r.MessagesPerSecond * float64(r.BodyBytes)
	for _, p := range benchPercentiles {
		r.LatencyMicros[p.name] = float64(result.Latency.Percentile(p.percent)) / float64(time.Microsecond)
	}
	if failure != nil {
		r.Error = failure.Error()
	}
	return r
}

func (r *benchReport) print(p *printer) {
	latency := ""
	for _, percentile := range benchPercentiles {
		latency += fmt.Sprintf("%s%s %.2f ms", onlyIf(latency != "", ", "), percentile.name, r.LatencyMicros[percentile.name]/1000)
	}
	p.table([][]string{
		{"Load", fmt.Sprintf("%s to %s, %s, %spersistent, over %s at %s", quantity(r.Producers, "producer"),
			quantity(r.Consumers, "consumer"), byteSize(r.BodyBytes), onlyIf(!r.Persistent, "non-"), r.Protocol, r.Address)},
		{"Rate", fmt.Sprintf("%s messages/s received, %s/s", digits(int64(r.MessagesPerSecond)), byteSize(int64(r.BytesPerSecond)))},
		{"Latency", latency},
		{"Messages", fmt.Sprintf("%s sent and %s received in %.1f s; %s lost, %s duplicated, %s out of order",
			digits(r.Sent), digits(r.Received), r.Seconds, digits(r.Lost), digits(r.Duplicated), digits(r.OutOfOrder))},
	})
	if !r.paced {
		p.linef("At full speed, latency is mostly time spent queueing. Use --rate to measure it at your own load.")
	}
}
