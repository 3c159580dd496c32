package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/ferrymq/ferry/config"
	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/jdbcjournal"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/kahadb"
	"github.com/ferrymq/ferry/storage/leveldb"
)

func newStoreVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every byte of a store's journal and index",
		Long:  "Verify reads the whole store and changes nothing. It exits with status 1 if the journal is damaged.",
	}
	return withJournalTool(cmd, journal.Verify, func(p *printer, report *journal.Report) error {
		if report.Index != nil {
			p.linef("The broker rebuilds the index from the journal when it meets this, which loses nothing: %v", report.Index)
		}
		if len(report.Damage) > 0 {
			return errors.New("the store is damaged; `ferry store repair` sets the damage aside and keeps the rest")
		}
		return nil
	})
}

func newStoreRepairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Set a store's damaged parts aside, and keep the rest",
		Long:  "Repair copies each damaged part of the journal to the store's folder damaged/, makes the store fit to start, and says what was lost.",
	}
	return withJournalTool(cmd, journal.Repair, func(p *printer, report *journal.Report) error {
		if report.Salvaged > 0 {
			p.linef("Saved %s from the damaged parts.", quantity(report.Salvaged, "message"))
		}
		if report.Index != nil {
			p.linef("Rebuilt the index from the journal: %v", report.Index)
		}
		if len(report.Damage) > 0 {
			p.linef("The store is repaired, with %s known to be lost.", quantity(len(report.Lost), "message"))
		}
		return nil
	})
}

type journalTool func(context.Context, storage.Options, journal.Options, journal.Kind) (*journal.Report, error)

// withJournalTool has cmd run a tool on the configured store, unless a broker
// holds it, and print its findings and then a conclusion.
func withJournalTool(cmd *cobra.Command, tool journalTool, conclude func(*printer, *journal.Report) error) *cobra.Command {
	flags := addStoreFlags(cmd)
	cmd.Args = takes(0, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.load(cmd)
		if err != nil {
			return err
		}
		cfg.Store = presentStore(cfg)
		report, err := unlessInUse(cmd.Context(), func(ctx context.Context, standby func(string)) (*journal.Report, error) {
			common := commonOptions(cfg, zerolog.Nop(), standby)
			kind, err := journalKind(cfg.Store, common)
			if err != nil {
				return nil, err
			}
			return tool(ctx, common, journalOptions(cfg.Store), kind)
		})
		if err != nil {
			return err
		}
		p := newPrinter(cmd.OutOrStdout())
		printFindings(p, report)
		err = conclude(p, report)
		if len(report.Damage) == 0 {
			p.linef("The journal is sound.")
		}
		return errors.Join(p.flush(), err)
	}
	return cmd
}

func journalKind(s config.Store, common storage.Options) (journal.Kind, error) {
	switch s.Kind {
	case config.LevelDB:
		return leveldb.Kind(), nil
	case config.KahaDB:
		return kahadb.Kind(), nil
	case config.AMQ:
		return amq.Kind(), nil
	case config.JDBCJournal:
		return jdbcjournal.Kind(common, databaseOptions(s)), nil
	}
	return journal.Kind{}, fmt.Errorf("the %s store has no journal to check", s.Kind)
}

// presentStore lets --data be enough: if no store is named and the default one
// is not there, it picks the only one that is.
func presentStore(cfg *config.Config) config.Store {
	s := cfg.Store
	_, kindGiven := cfg.Origin("store.kind")
	_, dirGiven := cfg.Origin("store.directory")
	var present []string
	for _, kind := range storeKinds() {
		if _, err := os.Stat(filepath.Join(cfg.Data, kind)); err == nil {
			present = append(present, kind)
		}
	}
	if !kindGiven && !dirGiven && len(present) == 1 {
		s.Kind, s.Directory = present[0], config.Path(filepath.Join(cfg.Data, present[0]))
	}
	return s
}

func printFindings(p *printer, report *journal.Report) {
	p.linef("Checked %s of journal in %s.", byteSize(report.Bytes), quantity(report.Segments, "file"))
	if report.TornTail {
		p.linef("The store was not closed cleanly. That is no damage: a start recovers it.")
	}
	for _, d := range report.Damage {
		p.linef("Damaged: %s at offset %d: %s", d.File, d.Offset, d.Reason)
		if d.SetAside != "" {
			p.linef("  %s set aside in %s", byteSize(d.Length), d.SetAside)
		}
		if d.Unknown {
			p.linef("  What it held is not fully known: more messages may be lost, and acknowledged ones may come back.")
		}
	}
	for lost := report.Lost; len(lost) > 0; {
		q := lost[0].Queue
		var numbers []string
		for ; len(lost) > 0 && lost[0].Queue.ID == q.ID; lost = lost[1:] {
			numbers = append(numbers, fmt.Sprint(lost[0].Seq))
		}
		count := len(numbers)
		if count > maxListedLosses {
			numbers = append(numbers[:maxListedLosses-1], "...", numbers[count-1])
		}
		p.linef("Lost: %s of %s (sequence %s)", quantity(count, "message"), describeQueue(q), strings.Join(numbers, ", "))
	}
}

// maxListedLosses bounds a line of the report, since a lost file holds thousands.
const maxListedLosses = 20

func describeQueue(q storage.Queue) string {
	switch q.Kind {
	case storage.KindQueue:
		return "queue " + q.Name
	case storage.KindSubscription:
		return fmt.Sprintf("subscription %s to topic %s", strings.TrimPrefix(q.ClientID+":"+q.Subscription, ":"), q.Name)
	default:
		return "those that are delayed"
	}
}
