package bench

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// quietTime is how long a destination must send nothing to be taken for empty.
const quietTime = 300 * time.Millisecond

// Sweep removes what a load of this shape left behind when it failed or was
// killed: messages in its queues, and durable subscriptions. It returns the
// number of messages. It fails at a message that no load sent, and leaves that.
func Sweep(ctx context.Context, load Load) (int64, error) {
	if err := load.Validate(); err != nil || load.Topic && !load.Durable {
		return 0, err
	}
	load.Persistent, load.Producers = true, 1 // acknowledge, and see each subscription confirmed
	if !load.Topic {
		load.Consumers, load.Selectors = 1, 0
	}
	ctx, fail := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer fail(nil)
	silence := time.AfterFunc(load.patience(), func() { fail(errors.New("the broker does not answer")) })
	defer silence.Stop()
	moved := func() { silence.Reset(load.patience()) }

	var swept atomic.Int64
	receivers := make([]receiver, load.Consumers)
	for i := range receivers {
		from, err := newReceiver(ctx, &load, i, moved)
		if err != nil {
			fail(err)
			return swept.Load(), context.Cause(ctx)
		}
		receivers[i] = from
		moved()
		running.Go(func() {
			if err := discard(from, &swept); err != nil {
				fail(err)
			}
		})
	}
	for seen := int64(-1); seen != swept.Load(); time.Sleep(quietTime) {
		seen = swept.Load()
		moved()
	}
	for _, from := range receivers {
		if err := from.leave(); err != nil {
			fail(err)
		}
	}
	running.Wait()
	return swept.Load(), context.Cause(ctx)
}

func discard(from receiver, swept *atomic.Int64) error {
	deliver := func(body []byte) error {
		_, err := readStamp(body)
		if err == nil {
			swept.Add(1)
		}
		return err
	}
	for {
		if left, err := from.receive(deliver); left || err != nil {
			return err
		}
	}
}
