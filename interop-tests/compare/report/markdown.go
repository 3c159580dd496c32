package report

import (
	"fmt"
	"slices"
	"strings"
)

// Markdown is the whole report. Head, Lines and Foot are its parts, for printing as the run goes.
func (r *Report) Markdown() string {
	text, seen := r.Head(), map[string]bool{}
	for _, row := range r.Rows {
		if !seen[row.Workload] {
			seen[row.Workload] = true
			text += r.Lines(row.Workload)
		}
	}
	return text + r.Foot()
}

// Head is the start of the table.
func (r *Report) Head() string {
	return line(slices.Concat([]string{"Workload", "Metric"}, r.Brokers, []string{"ferry's lead", "Target", "Verdict"})) +
		line(slices.Concat([]string{"---", "---"}, slices.Repeat([]string{"--:"}, len(r.Brokers)+1), []string{"---", "---"}))
}

// Lines are a workload's rows of the table.
func (r *Report) Lines(workload string) (text string) {
	for _, row := range r.Rows {
		if _, limit := row.Medians[Machine]; row.Workload == workload && !limit {
			text += line(r.cells(row))
		}
	}
	return text
}

func (r *Report) cells(row *Row) []string {
	cells := []string{"`" + row.Workload + "`", row.Metric.Name}
	for _, name := range r.Brokers {
		cell := "–"
		if value, ok := row.Medians[name]; ok {
			cell = number(value)
			if name == Beside && row.Metric.Better != "" && value > 0 && row.Medians[Ferry] > 0 {
				cell += " (" + number(row.lead(Ferry, value)) + "×)"
			}
		} else if slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Workload == row.Workload && f.Broker == name }) {
			cell = "FAILED"
		}
		cells = append(cells, cell)
	}
	lead := ""
	if row.Lead > 0 {
		lead = number(row.Lead) + "×"
	} else if row.Baseline != "" {
		lead = fmt.Sprintf("(%.2f of `%s`)", row.Relative, row.Baseline)
	}
	var targets, outcomes []string
	for _, v := range row.Verdicts {
		targets, outcomes = append(targets, v.Target), append(outcomes, v.Outcome)
	}
	return append(cells, lead, strings.Join(targets, "; "), strings.Join(outcomes, "; "))
}

// Foot is what follows the table: the machine's limits, the versions and the failures.
func (r *Report) Foot() string {
	limits := ""
	for _, row := range r.Rows {
		if value, ok := row.Medians[Machine]; ok {
			limits += line([]string{row.Metric.Name, number(value)})
		}
	}
	text := "\n"
	if limits != "" {
		text += "| The machine's limit | |\n| --- | --: |\n" + limits + "\n"
	}
	text += fmt.Sprintf("- Machine: %s\n- Method: %s\n", r.Machine, r.Method)
	for _, name := range r.Brokers {
		if version := r.Versions[name]; version != "" {
			text += fmt.Sprintf("- %s: %s\n", name, version)
		}
	}
	for _, f := range r.Failures {
		reason, _, _ := strings.Cut(f.Error, "\n")
		text += fmt.Sprintf("- **FAILED** `%s` on %s: %s\n", f.Workload, f.Broker, reason)
	}
	for _, f := range r.Unserved {
		reason, _, _ := strings.Cut(f.Error, "\n")
		text += fmt.Sprintf("- %s did not serve `%s`: %s\n", f.Broker, f.Workload, reason)
	}
	return text
}

func line(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
