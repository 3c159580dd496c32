package replicated

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/replicated/internal/replica"
	"github.com/ferrymq/ferry/storage/vfs"
)

func isLogSync(op vfs.Op) bool {
	return op.Kind == "sync" && strings.Contains(op.Path, "log/data-") && strings.HasSuffix(op.Path, ".log")
}

func (r *rig) delaySyncs(name string, delay time.Duration) {
	r.disks[name].SetHook(func(op vfs.Op) error {
		if isLogSync(op) {
			time.Sleep(delay)
		}
		return nil
	})
}

func TestNothingIsConfirmedBeforeAMajorityHasSynced(t *testing.T) {
	const delay = time.Second
	for _, slow := range []string{"followers", "leader"} {
		bubble(t, func(r *rig) {
			term := r.form()
			first, second := r.others(term)[0], r.others(term)[1]
			if slow == "leader" {
				first = nameOf(term)
			}
			r.delaySyncs(first, delay)
			r.delaySyncs(second, delay)
			begun := time.Now()
			if r.write(term, 1); time.Since(begun) < delay || time.Since(begun) >= 2*delay {
				r.Errorf("with slow %s, a batch took %v, and one sync takes %v", slow, time.Since(begun), delay)
			}
		})
	}
}

func TestALeaderThatIsCutOffStopsBeforeAnotherIsElected(t *testing.T) {
	for _, bothWays := range []bool{true, false} {
		bubble(t, func(r *rig) {
			old := r.form()
			r.write(old, 3)
			for _, other := range r.others(old) {
				if r.cutLink(nameOf(old), other); bothWays {
					r.cutLink(other, nameOf(old))
				}
			}
			done, leaseEnds := make(chan error, 1), old.Status().LeaseEnds
			old.Apply(&storage.Batch{Sync: true, Done: func(err error) { done <- err }})
			r.await("an election", func() bool { return r.nodes[r.others(old)[0]].isLeader() || r.nodes[r.others(old)[1]].isLeader() })
			if !time.Now().After(leaseEnds) || !time.Now().After(old.Status().LeaseEnds) {
				r.Errorf("the old lease lasts for %v more", time.Until(leaseEnds))
			}
			if err := <-done; !errors.Is(err, storage.ErrFenced) || !errors.Is(old.Status().Err, storage.ErrFenced) {
				r.Errorf("the old leader's batch got %v, and its status is %v", err, old.Status().Err)
			}
			r.awaitCause(nameOf(old), map[bool]string{true: "reaches 1 of the 3", false: "do not reach this one"}[bothWays])
			next := r.lead(r.others(old)...)
			r.write(next, 3)
			r.mend()
			r.verifyAll(next)
		})
	}
}

func TestABatchThatIsLoggedInAnotherTermIsSkipped(t *testing.T) {
	bubble(t, func(r *rig) {
		first := r.form()
		again := r.transfer(r.transfer(first, r.others(first)[0]), nameOf(first))
		late := replica.AppendBatch(nil, &storage.Batch{Queues: []storage.Queue{{ID: 99, Name: "late"}}})
		r.must(again.node.raft().ApplyLog(first.proposer.Entries(late)[0], 0).Error())
		r.write(again, 1)
		r.verifyAll(again)
	})
}

func TestTheLogStaysBoundedWhileANodeIsAwayAndThatThenCatchesUp(t *testing.T) {
	const limit = 4 << 20
	bubble(t, func(r *rig) {
		r.tune = func(o *Options) { o.LogBytes = limit }
		term := r.form()
		away := r.others(term)[0]
		r.kill(away)
		r.pour(term, 50, 10<<10, true)
		for range 20 {
			r.pour(term, 10, 100<<10, false)
			time.Sleep(reportInterval)
			for name, n := range r.nodes {
				if size := n.ownReport().LogBytes; size > 2*limit {
					r.Fatalf("the log of %s has %d bytes", name, size)
				}
			}
		}
		r.start(away)
		r.verifyAll(term)
		if !strings.HasPrefix(r.nodes[away].disk.value(storeKey), copyPrefix) {
			r.Error("the node has fetched no image")
		}
	})
}

func TestANodeThatWasAwayBrieflyCatchesUpFromTheLogAtOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		term := r.form()
		away := r.others(term)[0]
		store := r.nodes[away].disk.value(storeKey)
		r.kill(away)
		r.pour(term, 50, 100<<10, false)
		time.Sleep(time.Minute)
		begun := time.Now()
		r.start(away)
		if r.settle(term); time.Since(begun) > time.Second || r.nodes[away].disk.value(storeKey) != store {
			r.Errorf("it took %v, and the store is now %s", time.Since(begun), r.nodes[away].disk.value(storeKey))
		}
		r.verifyAll(term)
	})
}

func TestAMessageThatIsConsumedInTimeIsWrittenOnlyToTheLog(t *testing.T) {
	bubble(t, func(r *rig) {
		term := r.form()
		var writes atomic.Int64
		for _, disk := range r.disks {
			disk.SetHook(func(op vfs.Op) error {
				if op.Kind == "write" && strings.Contains(op.Path, "journal-") {
					writes.Add(1)
				}
				return nil
			})
		}
		if r.pour(term, 500, 1<<10, false); writes.Load() > 10 {
			r.Errorf("the local stores were written %d times", writes.Load())
		}
		r.verifyAll(term)
	})
}

// Each fault begins on the disk of a node, and is mended by the function that it returns.
var diskFaults = map[string]func(r *rig, name string) func(){
	"slow": func(r *rig, name string) func() {
		r.delaySyncs(name, 300*time.Millisecond)
		return func() { r.disks[name].SetHook(nil) }
	},
	"hung": func(r *rig, name string) func() {
		mended := make(chan struct{})
		r.disks[name].SetHook(func(op vfs.Op) error {
			if isLogSync(op) {
				<-mended
			}
			return nil
		})
		return func() { close(mended) }
	},
	"failing": func(r *rig, name string) func() {
		r.disks[name].SetHook(func(op vfs.Op) error {
			if isLogSync(op) {
				return syscall.EIO
			}
			return nil
		})
		return func() { r.disks[name].SetHook(nil) }
	},
	"full": func(r *rig, name string) func() {
		r.disks[name].SetCapacity(r.disks[name].Used())
		return func() { r.disks[name].SetCapacity(1 << 30) }
	},
}

func TestOneBadDiskDoesNotStopTheOthers(t *testing.T) {
	for kind, begin := range diskFaults {
		for _, onLeader := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, " on the leader: ", onLeader), func(t *testing.T) {
				bubble(t, func(r *rig) {
					term := r.form()
					r.write(term, 3)
					bad := r.others(term)[0]
					if onLeader {
						bad = nameOf(term)
					}
					mend := begin(r, bad)
					for begun := time.Now(); time.Since(begun) < 10*time.Second; time.Sleep(10 * time.Millisecond) {
						if err := storage.ApplyAndWait(term, new(storage.Batch)); err != nil {
							term = r.lead(r.others(term)...)
						}
					}
					begun := time.Now()
					r.write(term, 50)
					if _, hasRoom := term.Reserve(storage.Need{Bytes: 100, Queues: 1}); nameOf(term) == bad || !hasRoom || time.Since(begun) > 100*time.Millisecond {
						r.Errorf("%s leads, has room: %t, and took %v", nameOf(term), hasRoom, time.Since(begun))
					}
					mend()
					r.write(term, 5)
					r.verifyAll(term)
				})
			})
		}
	}
}

func TestSendsWaitOnceAMajorityOfTheDisksIsFull(t *testing.T) {
	bubble(t, func(r *rig) {
		term := r.form()
		for _, name := range r.others(term) {
			r.disks[name].SetCapacity(r.disks[name].Used() * 11 / 10)
		}
		r.await("the store to be full", func() bool { return term.Status().Full })
		if _, hasRoom := term.Reserve(storage.Need{Bytes: 100, Queues: 1}); hasRoom {
			r.Error("there is room")
		}
		r.must(storage.ApplyAndWait(term, new(storage.Batch)))
		r.disks[r.others(term)[0]].SetCapacity(1 << 30)
		r.await("room", func() bool { return !term.Status().Full })
	})
}

// damage flips a bit in each poured message that a node's local store has.
func (r *rig) damage(name, folder string) {
	r.Helper()
	disk, dir, flipped := r.disks[name], "data/"+folder, 0
	files, err := disk.List(dir)
	r.must(err)
	for _, file := range files {
		data, _ := vfs.ReadFile(disk, dir+"/"+file)
		if at := strings.Index(string(data), "mmmmmmmm"); at >= 0 && strings.HasSuffix(file, ".log") {
			f, err := disk.Edit(dir + "/" + file)
			r.must(err)
			_, err = f.WriteAt([]byte("x"), int64(at))
			r.must(errors.Join(err, f.Sync(), f.Close()))
			flipped++
		}
	}
	if flipped == 0 {
		r.Fatal("there was nothing to damage")
	}
}

func TestALeaderThatFindsDamageEndsItsTermAndIsMended(t *testing.T) {
	bubble(t, func(r *rig) {
		term := r.form()
		r.pour(term, 20, 1<<10, true)
		time.Sleep(2 * checkpointInterval)
		r.damage(nameOf(term), term.node.disk.value(storeKey))
		if r.model.Diff(term) == nil {
			r.Fatal("the damage was not found")
		}
		<-term.Ending()
		r.verifyAll(r.lead())
	})
}

// starvedFS opens no file within a folder, as when the process has too many open.
type starvedFS struct {
	vfs.FS
	folder *atomic.Pointer[string]
}

func (fs starvedFS) Open(path string) (vfs.File, error) {
	if folder := fs.folder.Load(); folder != nil && strings.Contains(path, *folder) {
		return nil, fmt.Errorf("open %s: %w", path, syscall.EMFILE)
	}
	return fs.FS.Open(path)
}

func TestTooManyOpenFilesAreNotDamage(t *testing.T) {
	bubble(t, func(r *rig) {
		var starved atomic.Pointer[string]
		r.tune = func(o *Options) { o.Journal.FS = starvedFS{o.Journal.FS, &starved} }
		term := r.form()
		r.pour(term, 20, 1<<10, true)
		time.Sleep(2 * checkpointInterval)
		name, store := nameOf(term), term.node.disk.value(storeKey)
		starved.Store(&store)
		r.wantError(r.model.Diff(term), syscall.EMFILE.Error())
		starved.Store(nil)
		if time.Sleep(10 * time.Second); term.node.disk.value(storeKey) != store {
			r.Error("the store was replaced after a read")
		}

		r.kill(name)
		for _, folder := range []string{firstStoreFolder, logFolder} {
			starved.Store(&folder)
			common, options := r.optionsOf(name)
			n, err := Open(r.Context(), common, options)
			if !errors.Is(err, syscall.EMFILE) || strings.Contains(err.Error(), adviseEmptying) {
				r.Errorf("while no file in %s opens, the start gave %v", folder, err)
			}
			if err == nil {
				r.must(n.Close())
			}
		}
		starved.Store(nil)
		r.start(name)
		r.verifyAll(r.lead())
	})
}

func TestDamageIsNotCopiedToANewNode(t *testing.T) {
	for damaged := range 2 {
		bubble(t, func(r *rig) {
			term := r.form()
			r.pour(term, 20, 1<<10, true)
			time.Sleep(2 * checkpointInterval)
			r.wipe("c")
			name := r.running()[damaged]
			r.damage(name, r.nodes[name].disk.value(storeKey))
			r.start("c")
			time.Sleep(10 * time.Second)
			r.nodes[name].replica.Note(r.model.Diff(r.nodes[name].replica.Local())) //nolint:errcheck // It returns its argument.
			time.Sleep(10 * time.Second)
			r.must(term.Close())
			r.verifyAll(r.lead())
		})
	}
}

func TestAStoreThatDoesNotOpenIsReplacedAndALogThatDoesNotIsReported(t *testing.T) {
	bubble(t, func(r *rig) {
		term := r.form()
		r.pour(term, 20, 1<<10, true)
		time.Sleep(2 * checkpointInterval)
		name := r.others(term)[0]
		store := r.nodes[name].disk.value(storeKey)
		r.kill(name)
		r.damage(name, store)
		r.start(name)
		time.Sleep(time.Second)
		r.verifyAll(term)

		r.kill(name)
		r.damage(name, logFolder)
		common, options := r.optionsOf(name)
		_, err := Open(r.Context(), common, options)
		r.wantError(err, "empty this node's data folder")
	})
}
