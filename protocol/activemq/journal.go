package activemq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// journal is a folder of KahaDB logs: a message store or the scheduler's.
type journal struct {
	source *Source
	dir    string
	// logs is in the order of replay.
	logs []logInfo
	*state

	// One log is open at a time, since there may be thousands.
	openNumber int
	openFile   *os.File
	openLog    *logFile
}

type logInfo struct {
	number int
	// replaces is the log, since deleted, whose acknowledgements and commits were
	// copied into this one, or 0.
	replaces int
	empty    bool
}

func logNumber(name string) (number int, ok bool) {
	digits := strings.TrimSuffix(strings.TrimPrefix(name, "db-"), ".log")
	number, err := strconv.Atoi(digits)
	return number, err == nil && number > 0 && number <= math.MaxInt32 && name == logName(number)
}

func logName(number int) string { return "db-" + strconv.Itoa(number) + ".log" }

// openJournal reads no index for the scheduler, whose journal is enough.
func openJournal(source *Source, dir string, indexed bool) (*journal, error) {
	j := &journal{source: source, dir: dir, state: newState()}
	if err := j.listLogs(); err != nil {
		return nil, errors.Join(err, j.closeLog())
	}
	if !indexed {
		return j, nil
	}
	if err := j.loadIndex(); err != nil {
		source.report.note("The index in %s was not used: %v. The journal alone may bring back a queue or a subscription that had been deleted.", dir, err)
	}
	return j, nil
}

// listLogs puts each log of copied acknowledgements where its original stood. At
// its own place it would also remove a message that has since come back under
// the same id, as a retried dead letter does.
func (j *journal) listLogs() error {
	entries, err := os.ReadDir(j.dir)
	if err != nil {
		return err
	}
	present := map[int]bool{}
	for _, entry := range entries {
		number, isLog := logNumber(entry.Name())
		if !isLog {
			continue
		}
		log, err := j.log(number)
		if err != nil {
			return err
		}
		present[number] = true
		j.logs = append(j.logs, describeLog(number, log))
	}
	j.logs = slices.DeleteFunc(j.logs, func(l logInfo) bool { return present[l.replaces] })
	slices.SortFunc(j.logs, func(a, b logInfo) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.replaces, a.number), cmp.Or(b.replaces, b.number)), cmp.Compare(a.number, b.number))
	})
	return nil
}

func describeLog(number int, log *logFile) logInfo {
	info := logInfo{number: number}
	records, _, err := log.batch(0)
	if err != nil { // replay will tell whether that is damage
		info.empty = errors.Is(err, errNoBatch)
	} else if command, fields, err := parseRecord(records); err == nil && command == commandRewrittenLog {
		info.replaces = int(fields.numbers[1])
	}
	return info
}

func (j *journal) loadIndex() (err error) {
	var files [2]*io.SectionReader
	for i, name := range [...]string{"db.data", "db.redo"} {
		file, size, openErr := openSized(filepath.Join(j.dir, name))
		if i > 0 && errors.Is(openErr, fs.ErrNotExist) {
			break
		}
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		files[i] = io.NewSectionReader(file, 0, size)
	}
	x, err := readIndex(files[0], files[1])
	// A log of copies is numbered out of turn, so a checkpoint in one orders nothing.
	if slices.ContainsFunc(j.logs, func(l logInfo) bool { return l.replaces != 0 && l.number == x.checkpoint.log() }) {
		x.checkpoint = 0
	}
	j.useIndex(x)
	return err
}

func openSized(path string) (*os.File, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func (j *journal) path(number int) string { return filepath.Join(j.dir, logName(number)) }

func (j *journal) log(number int) (*logFile, error) {
	if j.openFile != nil && j.openNumber == number {
		return j.openLog, nil
	}
	if err := j.closeLog(); err != nil {
		return nil, err
	}
	file, size, err := openSized(j.path(number))
	if err != nil {
		return nil, err
	}
	j.openNumber, j.openFile, j.openLog = number, file, &logFile{file: file, size: int(min(size, math.MaxInt32))}
	return j.openLog, nil
}

func (j *journal) closeLog() error {
	file := j.openFile
	if j.openFile = nil; file == nil {
		return nil
	}
	return file.Close()
}

// place is a position, for people.
type place struct {
	journal *journal
	at      position
}

func (p place) String() string {
	return fmt.Sprintf("%s at offset %d", p.journal.path(p.at.log()), p.at.offset())
}

// replay is the first pass. It calls advance after each log.
func (j *journal) replay(ctx context.Context, advance func()) error {
	last := 0
	for _, info := range j.logs {
		if !info.empty && info.replaces == 0 {
			last = info.number
		}
	}
	for _, info := range j.logs {
		if err := cmp.Or(ctx.Err(), j.replayLog(info, info.number == last)); err != nil {
			return err
		}
		advance()
	}
	if err := j.checkNothingIsMissing(); err != nil {
		return err
	}
	j.finish(&j.source.report)
	return nil
}

func (j *journal) replayLog(info logInfo, isLast bool) error {
	log, err := j.log(info.number)
	if err != nil {
		return err
	}
	report := &j.source.report
	visit := func(offset int, record []byte) error {
		at := positionOf(info.number, offset)
		now := at
		if info.replaces != 0 {
			now = positionOf(info.replaces+1, 0)
		}
		if err := j.apply(record, at, now); err != nil {
			return j.source.damaged(report, place{j, at}.String(), err)
		}
		return nil
	}
	return log.scan(visit, func(g gap) error {
		from := positionOf(info.number, g.from)
		if g.torn && isLast && from > j.index.checkpoint {
			report.leave(place{j, from}.String(), "a write that the end of the broker cut short, and that it never confirmed", 0)
			return nil
		}
		j.index.excuse(from, positionOf(info.number, g.to))
		return j.source.damaged(report, place{j, from}.String(), fmt.Errorf("%w (unreadable up to offset %d)", g.cause, g.to))
	})
}

// checkNothingIsMissing finds logs that are gone or cut short.
func (j *journal) checkNothingIsMissing() error {
	for missing := j.index.unmet(); len(missing) > 0; {
		first := missing[0]
		count, _ := slices.BinarySearch(missing, positionOf(first.log()+1, 0))
		cause := fmt.Errorf("the index has %d messages or subscriptions from here on, but the file is missing or ends sooner", max(count, 1))
		if err := j.source.damaged(&j.source.report, place{j, first}.String(), cause); err != nil {
			return err
		}
		missing = missing[max(count, 1):]
	}
	return nil
}

// each is the second pass.
func (j *journal) each(ctx context.Context, yield func(stored) error) error {
	for at, found := range j.pending() {
		log, err := j.log(at.log())
		if err != nil {
			return err
		}
		record, err := log.record(at.offset())
		if err != nil {
			return err
		}
		found.where = place{j, at}
		if found.data, err = messageOf(record); err != nil {
			return fmt.Errorf("%s changed while it was being read: %w", found.where, err)
		}
		if err := cmp.Or(ctx.Err(), yield(found)); err != nil {
			return err
		}
	}
	return nil
}
