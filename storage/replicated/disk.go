package replicated

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/internal/folder"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/memory"
	"github.com/ferrymq/ferry/storage/replicated/internal/raftlog"
	"github.com/ferrymq/ferry/storage/vfs"
)

// A node's folder has the log, and one leveldb store: its first, or a later copy of another node's.
const (
	kind          = "replicated"
	formatVersion = 1

	logFolder        = "log"
	firstStoreFolder = "store"
	copyPrefix       = "store-"
)

// The log keeps these values beside raft's own.
const (
	nodeKey    = "node"
	clusterKey = "cluster"
	storeKey   = "store"
	// termKey is raft's name for its current term.
	termKey = "CurrentTerm"
)

const adviseEmptying = "while the other nodes run, empty this node's data folder, and it catches up from them"

// disk is a node's folder.
type disk struct {
	common  storage.Options
	journal journal.Options
	lock    *folder.Lock // nil on a file system other than the OS's
	log     *raftlog.Log
	// singleBroker, unless empty, is the folder of a single broker's store that the cluster may be formed from.
	singleBroker string
	// hasData says that a node which belongs to no cluster has messages or destinations, and unfinished that a tool was still filling it.
	hasData, unfinished bool
	// members is the membership that the log had at the start.
	members []raft.Server
}

// openDisk also returns the local store.
func openDisk(ctx context.Context, common storage.Options, options Options) (_ *disk, local storage.Store, err error) {
	d := &disk{common: common, journal: options.Journal}
	if d.journal.FS == nil {
		if d.lock, err = folder.Claim(ctx, common, kind, formatVersion); err != nil {
			return nil, nil, err
		}
	}
	if err = d.openLog(ctx); err != nil {
		return nil, nil, errors.Join(err, d.unlock())
	}
	switch name := d.value(nodeKey); {
	case name == "":
		local, err = d.openBeforeJoining(ctx, options.SingleBroker)
	case options.Name != "" && name != options.Name:
		err = fmt.Errorf("%s belongs to node %q, not to %q; correct --node, or give this node a folder of its own", common.Dir, name, options.Name)
	default:
		local, err = d.openAsMember(ctx)
	}
	if err != nil {
		return nil, nil, errors.Join(err, d.log.Close(), d.unlock())
	}
	return d, local, nil
}

// openLog reads it whole, since raft cannot go on after an entry that it fails to read.
func (d *disk) openLog(ctx context.Context) error {
	tuning := journal.Options{SegmentBytes: cmp.Or(d.journal.SegmentBytes, 32<<20) / 2, CheckJournal: true, FS: d.journal.FS}
	store, err := amq.Open(ctx, d.within(logFolder), tuning)
	if err == nil {
		if d.log, err = raftlog.Open(store); err != nil {
			_ = store.Close() // err is the one to report
		}
	}
	if err != nil && ctx.Err() == nil && !vfs.IsFull(err) && !vfs.IsShortage(err) {
		return fmt.Errorf("the node's copy of the cluster's log does not open: %w. Do not repair it: %s", err, adviseEmptying)
	}
	return err
}

func (d *disk) within(name string) storage.Options {
	options := d.common
	options.Dir, options.Standby = filepath.Join(d.common.Dir, name), nil
	return options
}

func (d *disk) openStore(ctx context.Context, name string) (storage.Store, error) {
	return leveldb.Open(ctx, d.within(name), d.journal)
}

// openAsMember stands an empty store in for one that does not open. The replica then has it replaced.
func (d *disk) openAsMember(ctx context.Context) (storage.Store, error) {
	if err := d.readMembers(); err != nil {
		return nil, err
	}
	d.removeOtherStores()
	local, err := d.openStore(ctx, d.value(storeKey))
	if err == nil || ctx.Err() != nil || vfs.IsShortage(err) || d.log.Checkpoint().Index == 0 {
		return local, err
	}
	d.common.Log.Error().Err(err).Msg("the node's store does not open, and is to be replaced with a copy of another node's")
	return memory.New(), nil
}

// openBeforeJoining chooses between the node's own store and a single broker's, which it then keeps locked.
func (d *disk) openBeforeJoining(ctx context.Context, singleBroker string) (storage.Store, error) {
	own, err := d.openToInspect(ctx, d.within(firstStoreFolder))
	if marker, _ := folder.ReadMarker(singleBroker); err != nil || marker.Kind == "" {
		return own, err
	}
	common, ownHasData := d.common, d.hasData
	common.Dir = singleBroker
	if err := own.Close(); err != nil {
		return nil, err
	}
	single, err := d.openToInspect(ctx, common)
	switch {
	case err != nil:
		return nil, err
	case !ownHasData:
		d.singleBroker = singleBroker
		return single, nil
	case d.hasData:
		err = fmt.Errorf("%s and %s both hold a broker's data, and a cluster is formed from one; move the other out of the data folder", singleBroker, d.common.Dir)
	}
	if err := errors.Join(err, single.Close()); err != nil {
		return nil, err
	}
	return d.openToInspect(ctx, d.within(firstStoreFolder))
}

// openToInspect opens a store that belongs to no cluster, and notes what it holds.
func (d *disk) openToInspect(ctx context.Context, common storage.Options) (storage.Store, error) {
	local, err := leveldb.Open(ctx, common, d.journal)
	if err != nil {
		return nil, err
	}
	states, err := local.Queues()
	if local.Applied() > firstIndex || len(d.storeFolders(copyPrefix)) > 0 {
		err = fmt.Errorf("%s has a member's store, but its log is gone; %s", d.common.Dir, adviseEmptying)
	}
	if err != nil {
		return nil, errors.Join(err, local.Close())
	}
	d.hasData = slices.ContainsFunc(states, isData)
	d.unfinished = slices.ContainsFunc(states, func(q storage.QueueState) bool { return q.Kind == storage.KindUnfinished })
	return local, nil
}

// isData is false of what a broker keeps for itself, whether or not it has ever been used.
func isData(q storage.QueueState) bool {
	return q.Kind != storage.KindDelayedTransient && q.Kind != storage.KindSenders && (q.Kind != storage.KindDelayed || q.Total().Count > 0)
}

// takeOverSingleBroker moves that store, which has been closed, into the node's folder, so that no single broker starts on it again.
func (d *disk) takeOverSingleBroker(ctx context.Context) (storage.Store, error) {
	own := d.within(firstStoreFolder).Dir
	err := os.RemoveAll(own) // It holds nothing.
	if err == nil {
		err = os.Rename(d.singleBroker, own)
	}
	if err == nil {
		err = errors.Join(vfs.OS{}.SyncDir(d.common.Dir), vfs.OS{}.SyncDir(filepath.Dir(d.singleBroker)))
	}
	if err != nil {
		return nil, fmt.Errorf("move the single broker's store into the node's folder: %w", err)
	}
	d.common.Log.Info().Str("from", d.singleBroker).Msg("the single broker's data is now the cluster's")
	return d.openStore(ctx, firstStoreFolder)
}

// storeFolders lists none on a file system other than the OS's, which has no folders.
func (d *disk) storeFolders(prefix string) (names []string) {
	if d.lock == nil {
		return nil
	}
	entries, _ := os.ReadDir(d.common.Dir) // The lock in it has just been taken.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// removeOtherStores removes one that has been replaced, and copies that were not finished.
func (d *disk) removeOtherStores() {
	for _, name := range d.storeFolders(firstStoreFolder) {
		if name == d.value(storeKey) {
			continue
		}
		if err := os.RemoveAll(d.within(name).Dir); err != nil {
			d.common.Log.Warn().Err(err).Msg("cannot remove a store that is no longer used")
		}
	}
}

func (d *disk) value(key string) string {
	value, _ := d.log.Get([]byte(key)) // It is in memory.
	return string(value)
}

// cluster returns the id of the cluster that the node belongs to, or "".
func (d *disk) cluster() string { return d.value(clusterKey) }

// firstIndex is that of a new cluster's first checkpoint. The log has no such entry, so every other node fetches an image.
const firstIndex = 1

// found makes the node the only voter of a new cluster, whose data is what the local store has up to a place in the log.
func (d *disk) found(local storage.Store, name string, members []Member, index, term uint64) error {
	if err := storage.ApplyAndWait(local, &storage.Batch{Index: index}); err != nil {
		return err
	}
	p := raftlog.Position{Index: index, Term: term, MembersIndex: index}
	for _, m := range members {
		server := raft.Server{Suffrage: raft.Nonvoter, ID: raft.ServerID(m.Name), Address: raft.ServerAddress(m.Address)}
		if m.Name == name {
			server.Suffrage = raft.Voter
		}
		p.Members.Servers = append(p.Members.Servers, server)
	}
	values := d.identity(name, rand.Text())
	values[termKey] = fmt.Append(nil, term)
	return d.log.SetCheckpoint(p, values)
}

// join makes the node one of a cluster's, with an empty log.
func (d *disk) join(name, cluster string) error {
	return d.log.SetCheckpoint(raftlog.Position{}, d.identity(name, cluster))
}

func (d *disk) identity(name, cluster string) map[string][]byte {
	return map[string][]byte{nodeKey: []byte(name), clusterKey: []byte(cluster), storeKey: []byte(cmp.Or(d.value(storeKey), firstStoreFolder))}
}

// readMembers finds the latest membership in the log, which is the one that raft goes by.
func (d *disk) readMembers() error {
	p := d.log.Checkpoint()
	d.members = p.Members.Servers
	for _, index := d.log.Bounds(); index > p.Index; index-- {
		var entry raft.Log
		if err := d.log.GetLog(index, &entry); err != nil {
			return err
		}
		if entry.Type == raft.LogConfiguration {
			d.members = raft.DecodeConfiguration(entry.Data).Servers
			break
		}
	}
	return nil
}

func (d *disk) unlock() error {
	if d.lock == nil {
		return nil
	}
	return d.lock.Close()
}
