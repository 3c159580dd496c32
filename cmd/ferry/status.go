package main

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/protocol/admin"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show a running broker at a glance", Args: takes(0, 0)}
	api := addAPIFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var status admin.Status
		if err := api.get(cmd.Context(), "/status", &status); err != nil {
			return err
		}
		return api.show(cmd, status, func(p *printer) { printStatus(p, status) })
	}
	return cmd
}

func headline(s admin.Status) string {
	readiness := "ready"
	if !s.Ready {
		readiness = "NOT READY: " + s.NotReady
	}
	return fmt.Sprintf("%s: ferry %s on %s, up %s, %s", s.Name, s.Version, s.StoreKind, roughly(s.Now.Sub(s.Started)), readiness)
}

func printStatus(p *printer, s admin.Status) {
	p.linef("%s", headline(s))
	p.linef("")
	t := s.Totals
	rows := [][]string{
		{"Destinations", joinWords(quantity(s.Queues, "queue"), quantity(s.Topics, "topic"), quantity(s.Subscriptions, "subscription"))},
		{"Clients", joinWords(quantity(s.Connections, "connection"), quantity(s.Consumers, "consumer"), quantity(s.BlockedProducers, "blocked producer"))},
		{"Messages", fmt.Sprintf("%s held (%s), %s in flight, %s not yet due; a restart would lose %s",
			digits(s.Depth), byteSize(s.Bytes), digits(s.InFlight), digits(s.Scheduled+s.Retrying), digits(s.NonPersistent))},
		{"Since the start", fmt.Sprintf("%s in, %s out, %s redelivered, %s expired, %s dead-lettered",
			digits(t.Enqueued), digits(t.Acknowledged), digits(t.Redelivered), digits(t.Expired), digits(t.DeadLettered))},
	}
	for _, reason := range slices.Sorted(maps.Keys(t.Dropped)) {
		rows = append(rows, []string{"Dropped", fmt.Sprintf("%s (%s)", digits(t.Dropped[reason]), reason)})
	}
	rows = append(rows, []string{"Memory", fullness(s.Memory)}, []string{"Store", fullness(s.Store)}, []string{"Temporary", fullness(s.Temp)})
	if s.Sync.Count > 0 {
		mean := time.Duration(s.Sync.SumSeconds / float64(s.Sync.Count) * float64(time.Second))
		rows = append(rows, []string{"Sync", fmt.Sprintf("%s on average", mean.Round(time.Microsecond))})
	}
	for _, l := range s.Listeners {
		rows = append(rows, []string{"Listener", joinWords(l.Protocol+" on "+l.Address, onlyIf(l.TLS, "TLS"), onlyIf(l.WebSocket, "WebSocket"))})
	}
	for _, b := range s.Bridges {
		rows = append(rows, []string{"Bridge", joinWords(fmt.Sprintf("%s (%s, %s, %s)", b.Name, b.Direction, b.Local, b.URL),
			b.State, digits(b.Forwarded)+" forwarded", b.Reason)})
	}
	p.table(rows)
}

func fullness(use core.Gauge) string {
	return fmt.Sprintf("%s of %s (%.0f%%)", byteSize(use.Used), byteSize(use.Limit), 100*float64(use.Used)/float64(max(use.Limit, 1)))
}

// joinWords lists the words that are not empty.
func joinWords(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ", ")
}

func onlyIf(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [DEST]",
		Short: "Say why messages are not moving",
		Long: "Say why messages are not moving, with the evidence and the fix. With no DEST, check the whole broker.\n\n" +
			destinationHelp,
		Args: takes(0, 1),
	}
	api := addAPIFlags(cmd)
	limit := cmd.Flags().Uint("limit", 20, "show at most this many findings, up to 200")
	check := cmd.Flags().Bool("check", false, "exit with status 1 unless all is healthy")
	cmd.ValidArgsFunction = api.completeDestinations(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := fmt.Sprintf("/explain?limit=%d", *limit)
		if len(args) == 1 {
			path = destinationPath(core.ParseAddress(args[0])) + path
		}
		var e admin.Explanation
		if err := api.get(cmd.Context(), path, &e); err != nil {
			return err
		}
		if err := api.show(cmd, e, func(p *printer) { printExplanation(p, e) }); err != nil {
			return err
		}
		if *check && !e.Healthy {
			return fmt.Errorf("the check failed with %s", quantity(len(e.Findings)+e.Omitted, "finding"))
		}
		return nil
	}
	return cmd
}

func printExplanation(p *printer, e admin.Explanation) {
	p.linef("%s", e.Summary)
	for _, f := range slices.Concat(e.Findings, e.Notices) {
		p.linef("")
		p.linef("%-7s  %s", strings.ToUpper(string(f.Severity)), f.Summary)
		for _, line := range f.Evidence {
			p.linef("         - %s", line)
		}
		if f.Severity == admin.Notice {
			p.linef("         %s", f.Fix)
		} else {
			p.linef("         Fix: %s", f.Fix)
		}
	}
	if e.Omitted > 0 {
		p.linef("")
		p.linef("--limit left out %s.", quantity(e.Omitted, "more finding"))
	}
}

func newReloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Make a running broker read its configuration again",
		Long: `Apply the policies, limits, users and rights in the broker's configuration, as SIGHUP
does, and name the changes that need a restart. A bad file changes nothing.`,
		Args: takes(0, 0),
	}
	api := addAPIFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var result admin.Reloaded
		if err := api.call(cmd.Context(), http.MethodPost, "/reload", &result); err != nil {
			return err
		}
		return api.show(cmd, result, func(p *printer) {
			p.linef("Reloaded the configuration.")
			for _, line := range result.Applied {
				p.linef("Applied: %s", line)
			}
			for _, line := range result.NeedRestart {
				p.linef("Needs a restart: %s", line)
			}
			for _, line := range result.Warnings {
				p.linef("Warning: %s", line)
			}
		})
	}
	return cmd
}
