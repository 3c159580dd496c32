package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/folder"
)

// Report is what Verify or Repair found.
type Report struct {
	// Segments and Bytes measure what was checked.
	Segments int
	Bytes    int64
	Damage   []Damage
	// Lost lists the messages that damage is known to have destroyed.
	Lost []Lost
	// Salvaged counts the messages that Repair saved from damaged frames.
	Salvaged int
	// TornTail says that the store was not closed cleanly, which is no damage.
	TornTail bool
	// Index, unless nil, is why the index has to be rebuilt, which loses nothing.
	Index error
	// Remarked says that Repair wrote the folder's marker again, which loses nothing.
	Remarked bool
	// Renamed has the names that Repair gave to queues whose own were lost.
	Renamed []string
}

// Damage is a part of the log that is not as it was written.
type Damage struct {
	File           string
	Offset, Length int64
	Reason         string
	// Unknown says that nothing records what the part held. Messages besides those
	// in Lost may have gone with it, and so may acknowledgements.
	Unknown bool
	// SetAside is the file in which Repair has kept the part, if it had any bytes.
	SetAside string

	segment int64
}

// Lost is a message that was waiting in a queue.
type Lost struct {
	Queue storage.Queue
	Seq   storage.Seq
}

// Verify checks every byte of a store that is not running, and changes none.
func Verify(ctx context.Context, common storage.Options, opts Options, kind Kind) (*Report, error) {
	v := newSurvey(common, opts, kind)
	unlock, err := v.claim(ctx, common, opts, folder.Borrow)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := v.run(ctx); err != nil {
		return nil, err
	}
	return v.finish(), nil
}

// survey finds the damage in a log, and works out how to patch it.
type survey struct {
	kind   Kind
	disk   *disk
	report Report
	// checkpoint is the index's, if it has one that can be trusted.
	checkpoint checkpoint
	progress   progress
	// outrun says that the log starts after the checkpoint of an index that holds bodies.
	outrun bool
	plans  []*segmentPlan
	// holes are the parts of the log whose bodies no op describes, in order.
	holes  []hole
	queues map[storage.QueueID]storage.Queue
	// indexLost is the part of lost that the index told of, as of its checkpoint.
	lost, indexLost map[storage.Key]bool
}

type hole struct{ from, to Position }

func newSurvey(common storage.Options, opts Options, kind Kind) *survey {
	return &survey{
		kind: kind, disk: newDisk(opts.withDefaults(kind), common, kind, newGauges()), progress: progress{first: 1},
		queues: map[storage.QueueID]storage.Queue{},
		lost:   map[storage.Key]bool{}, indexLost: map[storage.Key]bool{},
	}
}

// claim takes the folder's lock, if there is a store of the right kind in it.
func (v *survey) claim(ctx context.Context, common storage.Options, opts Options,
	take func(context.Context, storage.Options, string, int) (*folder.Lock, error),
) (unlock func(), err error) {
	if opts.FS != nil {
		return func() {}, nil
	}
	marker, err := folder.ReadMarker(common.Dir)
	if err != nil {
		return nil, err
	}
	if numbers, _ := v.disk.list(); marker == (folder.Marker{}) && len(numbers) == 0 {
		return nil, fmt.Errorf("%s holds no %s store", common.Dir, v.kind.Name)
	}
	lock, err := take(ctx, common, v.kind.Name, formatVersion)
	return func() { closeRead(lock) }, err
}

// closeRead closes something through which nothing was written.
func closeRead(c io.Closer) { _ = c.Close() }

func (v *survey) run(ctx context.Context) error {
	if err := v.readHeaders(); err != nil {
		return err
	}
	index := v.kind.NewIndex(v.disk.fs, v.disk.dir, true)
	defer closeRead(index)
	if err := v.loadIndex(ctx, index); err != nil {
		return err
	}
	if v.planMissing(); len(v.plans) == 0 {
		return fmt.Errorf("%s has no journal and no index: if it ever held messages, restore a backup", v.disk.dir)
	}
	for i := 0; i < len(v.plans); i++ { // a walk may add one
		if err := cmp.Or(ctx.Err(), v.walk(i)); err != nil {
			return err
		}
	}
	if v.checkpoint.at.Segment < v.progress.first {
		v.checkOutrun()
		v.checkpoint = checkpoint{} // the index is empty, or too old to say anything
	}
	if err := v.planMissingStart(); err != nil || v.checkpoint == (checkpoint{}) {
		return err
	}
	return v.checkIndex(ctx, index)
}

// checkOutrun reports a database that has lost what the log no longer has either.
func (v *survey) checkOutrun() {
	if !v.kind.HoldsBodies {
		return
	}
	first := v.plans[0].header.number
	if v.outrun = first > max(v.checkpoint.at.Segment, 1); v.outrun {
		const reason = "the database lacks changes from before this file, as it does after a restore"
		v.found(v.disk.damage(Position{Segment: first}, reason), first, 0, true)
	}
}

// isHandedOver reports whether the index holds all that the log has before a position.
func (v *survey) isHandedOver(end Position) bool {
	return v.kind.HoldsBodies && end.compare(v.checkpoint.at) <= 0
}

// checkIndex finds the indexed messages that damage has destroyed.
func (v *survey) checkIndex(ctx context.Context, index Index) error {
	return v.eachInHoles(ctx, index, func(key storage.Key, e Entry) error {
		if len(v.report.Damage) == 0 {
			v.found(v.disk.damage(e.At, "a repair was not finished"), e.At.Segment, 0, false)
		}
		sound, err := v.check(e)
		if !sound {
			v.lost[key], v.indexLost[key] = true, true
		}
		return err
	})
}

func (v *survey) loadIndex(ctx context.Context, index Index) error {
	stored, err := loadIndex(ctx, index, true)
	if errors.Is(err, ErrIndexDamaged) && !v.kind.HoldsBodies {
		v.report.Index = err
		return nil
	}
	if err != nil || stored == nil {
		return err
	}
	c, ok := decodeCheckpoint(stored)
	if v.disk.storeID == 0 {
		v.disk.storeID = c.storeID
	}
	if !ok || c.storeID != v.disk.storeID {
		v.report.Index = fmt.Errorf("%w: it belongs to another journal", ErrIndexDamaged)
		return nil
	}
	v.checkpoint, v.progress = c, c.progress
	states, err := queuesOf(ctx, index)
	for _, state := range states {
		v.queues[state.ID] = state.Queue
	}
	return err
}

// eachInHoles visits the index's entries whose bodies lie in holes.
func (v *survey) eachInHoles(ctx context.Context, index IndexReader, visit func(storage.Key, Entry) error) error {
	if len(v.holes) == 0 || v.kind.HoldsBodies {
		return nil
	}
	states, err := queuesOf(ctx, index)
	if err != nil {
		return err
	}
	for _, q := range states {
		r := storage.Range{Queue: q.ID, Priority: storage.AnyPriority, Through: storage.MaxSeq, MaxCount: 4096, MaxBytes: math.MaxInt}
		for more := true; more; {
			entries, err := index.Read(ctx, r, nil)
			for _, e := range entries {
				if r.After = e.Seq; err == nil && v.inHole(e.At) {
					err = visit(storage.Key{Queue: q.ID, Priority: e.Priority, Seq: e.Seq}, e)
				}
			}
			if err != nil {
				return err
			}
			more = len(entries) == r.MaxCount
		}
	}
	return nil
}

func (v *survey) inHole(at Position) bool {
	i := sort.Search(len(v.holes), func(i int) bool { return at.compare(v.holes[i].to) < 0 })
	return i < len(v.holes) && at.compare(v.holes[i].from) >= 0
}

// check reads an entry's body. An error other than damage or absence is returned.
func (v *survey) check(e Entry) (sound bool, err error) {
	err = v.disk.readBodies([]Entry{e}, func(int, body) {})
	if isDamage(err) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (v *survey) found(err error, segment, length int64, unknown bool) {
	damage, _ := errors.AsType[*DamageError](err)
	if length > 0 && v.isHandedOver(Position{segment, damage.Offset + length}) {
		unknown = false
	}
	v.report.Damage = append(v.report.Damage, Damage{
		File: damage.File, Offset: damage.Offset, Length: length, Reason: damage.Reason, Unknown: unknown, segment: segment,
	})
}

func (v *survey) finish() *Report {
	keys := slices.SortedFunc(maps.Keys(v.lost), func(a, b storage.Key) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Seq, b.Seq))
	})
	for _, key := range keys {
		if q, exists := v.queues[key.Queue]; exists {
			v.report.Lost = append(v.report.Lost, Lost{q, key.Seq})
		}
	}
	return &v.report
}
