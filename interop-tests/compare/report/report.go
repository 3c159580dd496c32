// Package report holds the figures of a comparison, judges them against their
// targets, and writes them as Markdown and as a chart. A Report is its own JSON.
package report

import (
	"fmt"
	"slices"
)

// The columns that are not peers.
const (
	Ferry = "ferry"
	// Beside is a second ferry binary, such as the last release.
	Beside = "beside"
	// Bare is a relay that does only what any broker must.
	Bare = "bare"
	// Machine stands for a broker in the figures that need none.
	Machine = "machine"
)

// Metric is a thing measured.
type Metric struct {
	Name string `json:"name"`
	// Better is Higher or Lower, or empty for a metric that only explains the others.
	Better string `json:"better,omitempty"`
}

// The directions of a Metric.
const (
	Higher = "higher"
	Lower  = "lower"
)

// Figure is one round's value of a metric.
type Figure struct {
	Metric
	Value float64
}

func (f Figure) String() string { return f.Name + " " + number(f.Value) + ";" }

// Target is what ferry's median of a metric is to reach.
type Target struct {
	Metric Metric
	Text   string
	// Times is how many times better than the reference ferry is to be. Below 1 it may be worse.
	Times float64
	// The reference is Limit if that is set; or else the median of Baseline, in
	// the same metric unless BaselineMetric is set; or else the best peer.
	Limit          float64
	Baseline       string
	BaselineMetric Metric
	// Or, unless nil, is another way to meet the target.
	Or *Target
}

// Report is the outcome of one run.
type Report struct {
	Machine  string            `json:"machine"`
	Method   string            `json:"method"`
	Brokers  []string          `json:"brokers"`
	Versions map[string]string `json:"versions"`
	Rows     []*Row            `json:"rows"`
	Failures []Failure         `json:"failures,omitempty"`
	// Unserved are the failures of Beside, which may be too old for a workload.
	Unserved []Failure `json:"unserved,omitempty"`
}

// Row is one metric of one workload.
type Row struct {
	Workload string               `json:"workload"`
	Metric   Metric               `json:"metric"`
	Rounds   map[string][]float64 `json:"rounds"`
	Medians  map[string]float64   `json:"medians"`
	// Lead is how many times better ferry is than the best peer, or 0 if there is none.
	Lead float64 `json:"lead,omitempty"`
	// WantedLead is the Lead that a target asks for.
	WantedLead float64 `json:"wantedLead,omitempty"`
	// Relative is ferry's median as a multiple of that in the workload Baseline.
	Relative float64   `json:"relative,omitempty"`
	Baseline string    `json:"baseline,omitempty"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
}

// Verdict says whether a target was reached.
type Verdict struct {
	Target string `json:"target"`
	// Outcome is "met", "MISSED", "MISSED, by bare too" or, if a figure is lacking, "not judged".
	Outcome string `json:"outcome"`
}

const met, missed, missedByBare, notJudged = "met", "MISSED", "MISSED, by bare too", "not judged"

// Failure is a workload that a broker did not complete with a clean account.
type Failure struct {
	Workload string `json:"workload"`
	Broker   string `json:"broker"`
	Error    string `json:"error"`
}

// Add records all of a broker's rounds of a workload.
func (r *Report) Add(workload, broker string, figures []Figure) {
	for _, f := range figures {
		row := r.find(workload, f.Metric)
		if row == nil {
			row = &Row{Workload: workload, Metric: f.Metric, Rounds: map[string][]float64{}, Medians: map[string]float64{}}
			r.Rows = append(r.Rows, row)
		}
		row.Rounds[broker] = append(row.Rounds[broker], f.Value)
		sorted := slices.Sorted(slices.Values(row.Rounds[broker]))
		row.Medians[broker] = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
	}
}

func (r *Report) find(workload string, metric Metric) *Row {
	for _, row := range r.Rows {
		if row.Workload == workload && row.Metric == metric {
			return row
		}
	}
	return nil
}

// median is that of a broker or of the machine, or 0 if there is none.
func (r *Report) median(broker, workload string, metric Metric) float64 {
	if row := r.find(workload, metric); row != nil {
		return row.Medians[broker] + row.Medians[Machine]
	}
	return 0
}

// Judge completes a workload's rows, once every broker has been through it.
// baseline, unless empty, is the workload of which this one is a variant.
func (r *Report) Judge(workload, baseline string, targets []Target) {
	for _, row := range r.Rows {
		own, measured := row.Medians[Ferry]
		if row.Workload != workload || !measured || row.Metric.Better == "" {
			continue
		}
		if best := row.bestPeer(); best > 0 && own > 0 {
			row.Lead = row.lead(Ferry, best)
		}
		if other := r.median(Ferry, baseline, row.Metric); other > 0 {
			row.Baseline, row.Relative = baseline, own/other
		}
		for _, target := range targets {
			if target.Metric == row.Metric {
				row.Verdicts = append(row.Verdicts, Verdict{target.Text, r.verdict(row, target)})
			}
		}
	}
}

func (r *Report) verdict(row *Row, target Target) string {
	outcome := r.outcome(Ferry, row, target)
	// The relay shows no limit where ferry beats it, nor by how its own small cost grows.
	bare, measured := row.Medians[Bare]
	if measured && row.lead(Ferry, bare) <= 1 && target.Baseline == "" && outcome == missed && r.outcome(Bare, row, target) == missed {
		return missedByBare
	}
	return outcome
}

func (r *Report) outcome(broker string, row *Row, target Target) string {
	outcome := r.soleOutcome(broker, row, target)
	if target.Or != nil && outcome != met {
		if other := r.outcome(broker, row, *target.Or); other != missed {
			return other
		}
	}
	return outcome
}

func (r *Report) soleOutcome(broker string, row *Row, target Target) string {
	reference := target.Limit
	switch {
	case reference > 0:
	case target.BaselineMetric != Metric{}:
		reference = r.median(broker, target.Baseline, target.BaselineMetric)
	case target.Baseline != "":
		reference = r.median(broker, target.Baseline, row.Metric)
	default:
		row.WantedLead = target.Times
		// The peer that failed may be the best one.
		if !slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Workload == row.Workload && f.Broker != Bare }) {
			reference = row.bestPeer()
		}
	}
	switch {
	case reference <= 0:
		return notJudged
	case row.lead(broker, reference) >= target.Times:
		return met
	default:
		return missed
	}
}

func (row *Row) bestPeer() (best float64) {
	for name, value := range row.Medians {
		if name != Ferry && name != Beside && name != Bare && (best == 0 || value > best == (row.Metric.Better == Higher)) {
			best = value
		}
	}
	return best
}

func (row *Row) lead(broker string, reference float64) float64 {
	if row.Metric.Better == Higher {
		return row.Medians[broker] / reference
	}
	return reference / max(row.Medians[broker], 0)
}

// number keeps three significant digits, or all of the whole ones.
func number(value float64) string {
	if value > -100 && value < 100 {
		return fmt.Sprintf("%.3g", value)
	}
	return fmt.Sprintf("%.0f", value)
}
