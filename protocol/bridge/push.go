package bridge

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
)

// takeBytes is about how much is sent between two flushes.
const takeBytes = 256 << 10

// target is the other broker, for a bridge that pushes. It ends the link when
// the connection is lost. One goroutine sends while another awaits confirmations.
type target interface {
	// send starts a message on its way, with this trail.
	send(ctx context.Context, e *message.Envelope, trail string) (confirmation, error)
	flush() error
	closer
}

// confirmation waits until a message is safe at the other broker. It may be called again.
type confirmation func(context.Context) error

// unfitError says why a protocol cannot carry a message.
type unfitError struct{ error }

// pushed is a delivery, and how to settle it if it is confirmed.
type pushed struct {
	core.Settlement
	// confirm is nil for one that was not sent.
	confirm confirmation
	looped  bool
}

func (l *link) push(to target) {
	batches := make(chan []pushed, l.options.Window)
	var settler sync.WaitGroup
	settler.Go(func() {
		for batch := range batches {
			l.settlePushed(batch)
		}
	})
	l.fail(l.sendAll(to, batches))
	close(batches)
	settler.Wait()
}

func (l *link) sendAll(to target, batches chan<- []pushed) error {
	var deliveries []core.Delivery
	for l.intake.Err() == nil {
		var flow core.Flow
		deliveries, flow = l.consumer.Take(deliveries[:0], takeBytes)
		l.meter.departed(len(deliveries))
		if len(deliveries) > 0 {
			batch := make([]pushed, len(deliveries))
			for i := range deliveries {
				batch[i] = l.sendOne(to, &deliveries[i])
			}
			clear(deliveries)
			batches <- batch
			if err := to.flush(); err != nil {
				return err
			}
		}
		switch flow {
		case core.More:
		case core.Ended:
			return cmp.Or(l.consumer.Err(), core.ErrClosed)
		default:
			select {
			case <-l.woken:
				l.session.Ready(nil)
			case <-l.intake.Done():
			}
		}
	}
	return nil
}

// sendOne releases what it cannot send now. Closing the consumer would count
// that as a failed delivery, and an outage would end in dead letters.
func (l *link) sendOne(to target, d *core.Delivery) pushed {
	p := pushed{Settlement: core.Settlement{Tag: d.Tag, Outcome: core.Release}}
	if l.intake.Err() != nil {
		return p
	}
	before, _ := d.Message.Property(trailProperty)
	trail, v := l.guard.judge(before.String())
	if v != pass {
		l.sayLooped(v)
		p.Outcome, p.Cause, p.looped = core.Reject, l.guard.cause(v), true
		if v == echo && l.options.Local.Kind.IsTopic() {
			p.Outcome = core.Accept
		}
		return p
	}
	confirm, err := to.send(l.intake, &d.Envelope, trail)
	if err == nil && l.doubted.Load() > 0 {
		if err = cmp.Or(to.flush(), confirm(l.settling)); err == nil {
			l.doubted.Add(-1)
		}
	}
	switch _, unfit := errors.AsType[unfitError](err); {
	case unfit:
		p.Outcome, p.Cause = core.Reject, "bridge "+l.options.Name+" cannot carry it: "+err.Error()
	case err != nil:
		l.fail(err)
	default:
		p.Outcome, p.confirm = core.Accept, confirm
	}
	return p
}

// settlePushed is the only caller of the session's intake methods while a link pushes.
func (l *link) settlePushed(batch []pushed) {
	for _, p := range batch {
		forwarded, looped := 0, 0
		if p.looped {
			looped = 1
		}
		if p.confirm != nil {
			if err := p.confirm(l.settling); err != nil {
				l.doubted.Add(1)
				l.fail(err)
				p.Outcome = core.Release
			} else {
				forwarded = 1
			}
		}
		if err := l.consumer.Settle(p.Settlement); err != nil {
			l.fail(err)
		}
		l.meter.settled(1, forwarded, looped)
	}
	l.session.Flush()
}
