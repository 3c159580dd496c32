package journal_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/vfs"
)

var damages = flag.Int("damages", 40, "number of bit flips and truncations that TestDamageAtRest tries on each store")

func readAll(s storage.Store) (map[storage.Key]storage.Record, error) {
	all := map[storage.Key]storage.Record{}
	queues, err := s.Queues()
	for _, q := range queues {
		records, err := s.Read(everything(q.ID))
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			all[r.Key] = r
		}
	}
	return all, err
}

// harm flips a bit among a file's used bytes, cuts the file short, or deletes it.
func harm(t *testing.T, random *rand.Rand, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	at := random.IntN(len(data) + 1)
	switch how := random.IntN(10); {
	case how == 0 || len(data) == 0:
		must(t, os.Remove(path))
		return "deleting " + path
	case how < 4:
		must(t, os.Truncate(path, int64(at)))
		return fmt.Sprintf("cutting %s at %d", path, at)
	}
	for try := 0; at == len(data) || try < 20 && len(bytes.Trim(data[at:min(at+8, len(data))], "\x00")) == 0; try++ {
		at = random.IntN(len(data))
	}
	data[at] ^= 1 << random.IntN(8)
	must(t, os.WriteFile(path, data, 0o600))
	return fmt.Sprintf("flipping a bit of %s at %d", path, at)
}

// TestDamageAtRest harms one file of a stopped store. The store must then be
// whole, or say where it is damaged; and after Repair, it must lack only what
// the report names.
func TestDamageAtRest(t *testing.T) {
	for _, kind := range allKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed; seed < *firstSeed+uint64(*damages+19)/20; seed++ {
				random := rand.New(rand.NewPCG(seed, 3))
				r := newRig(t, kind, journal.Options{SegmentBytes: 32 << 10, CheckpointEntries: 100})
				for range 300 {
					r.store.Apply(r.model.RandomBatch(random))
					if random.IntN(6) == 0 {
						r.apply(&storage.Batch{})
					}
				}
				r.apply(&storage.Batch{})
				want, err := readAll(r.store)
				must(t, err)
				r.close()
				original := r.dir
				for range 20 {
					r.dir = filepath.Join(t.TempDir(), "copy")
					must(t, os.CopyFS(r.dir, os.DirFS(original)))
					segments, index := storeFiles(vfs.OS{}, r.dir)
					files := [][]string{segments, index}[random.IntN(2)]
					what := harm(t, random, files[random.IntN(len(files))])
					if err := r.survives(want); err != nil {
						t.Fatalf("seed %d, after %s: %v", seed, what, err)
					}
					must(t, os.RemoveAll(r.dir))
				}
			}
		})
	}
}

func (r *rig) survives(want map[storage.Key]storage.Record) error {
	verified, err := journal.Verify(r.Context(), r.common(), r.opts, r.kind)
	if err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	if err = r.open(); err == nil {
		err = errors.Join(r.model.Diff(r.store), r.store.Close())
	}
	if _, isDamage := errors.AsType[*journal.DamageError](err); isDamage != (len(verified.Damage) > 0) || !isDamage && err != nil {
		return fmt.Errorf("verify found %+v, but the store: %w", verified, err)
	}
	if err == nil {
		return nil
	}

	report, err := journal.Repair(r.Context(), r.common(), r.opts, r.kind)
	if err != nil {
		return fmt.Errorf("repair: %w", err)
	}
	if again, err := journal.Verify(r.Context(), r.common(), r.opts, r.kind); err != nil || len(again.Damage) > 0 || again.Index != nil {
		return fmt.Errorf("after repair, verify found %+v: %w", again, err)
	}
	if err := r.open(); err != nil {
		return fmt.Errorf("after repair: %w", err)
	}
	defer r.close()
	got, err := readAll(r.store)
	want = maps.Clone(want)
	maps.DeleteFunc(want, func(key storage.Key, _ storage.Record) bool {
		return slices.ContainsFunc(report.Lost, func(l journal.Lost) bool { return l.Queue.ID == key.Queue && l.Seq == key.Seq })
	})
	if err != nil || !reflect.DeepEqual(got, want) {
		return fmt.Errorf("repair reported %+v, and left %d records of %d: %w", report, len(got), len(want), err)
	}
	return nil
}

func TestDamageUnderARunningStoreIsNeverDelivered(t *testing.T) {
	r := newRig(t, leveldb.Kind(), journal.Options{FS: vfs.NewMem()})
	q := r.queue("orders")
	r.send(q, 3, 100)
	path, offset := r.spoil("<message 3>", 0)
	_, err := r.store.Read(everything(q))
	r.wantDamage(err, path, offset)
}

func TestEveryByteOfTheLogIsChecked(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, amq.Kind(), tiny(fs))
	random := rand.New(rand.NewPCG(1, 1))
	r.send(r.queue("orders"), 2, 10)
	r.apply(&storage.Batch{Marks: []storage.Mark{{Queue: 1, Delivered: 2}}})
	r.send(1, 1, 10)
	want, err := readAll(r.store)
	must(t, err)
	r.close()
	segments, _ := storeFiles(fs, r.dir)
	data, err := vfs.ReadFile(fs, segments[0])
	must(t, err)
	for at := range len(bytes.TrimRight(data, "\x00")) {
		r.opts.FS = fs.Kill()
		flipped := slices.Clone(data)
		flipped[at] ^= 1 << random.IntN(8)
		must(t, vfs.WriteFile(r.opts.FS, segments[0], flipped))
		// With the index, a wrong op before the checkpoint would go unnoticed for now.
		bare := r.opts.FS.(*vfs.Mem).Kill()
		if err := r.survives(want); err != nil {
			t.Fatalf("byte %d: %v", at, err)
		}
		r.opts.FS = bare
		must(t, removeIndex(bare, r.dir))
		if err := r.open(); err == nil {
			r.check()
			r.close()
		} else if _, ok := errors.AsType[*journal.DamageError](err); !ok {
			t.Fatalf("byte %d: %v", at, err)
		}
	}
}

// A store that was killed has no seal, and its index is behind. All but its last
// frame, which here changes nothing, must still be vouched for.
func TestDamageToAKilledStore(t *testing.T) {
	fs, random := vfs.NewMem(), rand.New(rand.NewPCG(*firstSeed, 4))
	opts := journal.Options{FS: fs, SegmentBytes: 4 << 10, CheckpointBytes: 1 << 20, CheckpointInterval: time.Hour}
	r := newRig(t, amq.Kind(), opts)
	sent := map[storage.Seq][]byte{}
	for range 20 {
		b := r.model.RandomBatch(random)
		for _, add := range b.Adds {
			sent[add.Seq] = add.Data
		}
		must(t, storage.ApplyAndWait(r.store, b))
	}
	r.apply(&storage.Batch{Drops: []storage.QueueID{1 << 40}})
	killed := fs.Kill()
	r.close()
	segments, _ := storeFiles(killed, r.dir)
	for try := range *damages + len(segments) {
		r.opts.FS = killed.Kill()
		path := segments[try%len(segments)]
		data, err := vfs.ReadFile(killed, path)
		must(t, err)
		switch at := random.IntN(len(data)); {
		case try < len(segments):
			must(t, r.opts.FS.Remove(path))
		case random.IntN(4) == 0:
			must(t, vfs.WriteFile(r.opts.FS, path, data[:at]))
		default:
			data[at] ^= 1 << random.IntN(8)
			must(t, vfs.WriteFile(r.opts.FS, path, data))
		}
		if err = r.open(); err == nil {
			r.check()
			r.close()
			continue
		}
		if _, ok := errors.AsType[*journal.DamageError](err); !ok {
			t.Fatalf("try %d: %v", try, err)
		}
		if report, err := journal.Repair(t.Context(), r.common(), r.opts, r.kind); err != nil || len(report.Damage) == 0 {
			t.Fatalf("try %d: repair reported %+v, %v", try, report, err)
		}
		must(t, r.open())
		left, err := readAll(r.store)
		must(t, errors.Join(err, r.store.Close()))
		for key, record := range left {
			if !bytes.Equal(record.Data, sent[key.Seq]) {
				t.Fatalf("try %d: after the repair, message %d is not as it was sent", try, key.Seq)
			}
		}
	}
}
