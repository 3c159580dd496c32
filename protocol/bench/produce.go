package bench

import (
	"bytes"
	"time"
)

// A pace slower than this sends each message by itself, even when it is late.
const soloInterval = 100 * time.Microsecond

// A producer is the state of one sending goroutine.
type producer struct {
	*run
	id          int
	to          sender
	body        []byte
	sent        int64
	outstanding int
	// clock is read after each wait, not for each message.
	clock time.Duration
}

func (r *run) produce(id int, to sender) error {
	if r.Rate > 0 {
		defer sharpenSleep()()
	}
	p := &producer{run: r, id: id, to: to, body: bytes.Clone(r.template)}
	err := p.sendAll()
	r.retire(id, p.sent)
	if err == nil {
		err = to.flush()
	}
	if err == nil {
		err = p.awaitConfirms(0)
	}
	return err
}

func (p *producer) sendAll() error {
	quota := p.quota(p.id)
	window, batch := p.window()
	for p.sent < quota && !p.timeUp.Load() {
		if p.sent%batch == 0 {
			p.check(p.to.flush())
			if err := p.admit(p.id, window, batch); err != nil {
				return err
			}
			p.clock = p.now()
		}
		if p.Rate > 0 && !p.pace() {
			break
		}
		if err := p.sendOne(p.sent == quota-1); err != nil {
			return err
		}
	}
	if p.Transaction > 0 && p.sent%int64(p.Transaction) != 0 {
		p.outstanding++
		return p.to.commit()
	}
	return nil
}

func (p *producer) sendOne(last bool) error {
	stamp{p.Tag, uint16(p.id), p.sent, p.clock}.put(p.body)
	lane := p.laneOf(p.id, p.sent)
	p.sent++
	if p.Transaction > 0 {
		return p.sendInTransaction(lane)
	}
	confirm := p.Confirms > 0 && (!p.Sparse || p.sent%batchMessages == 0 || last)
	if err := p.send(lane, confirm); err != nil || !confirm {
		return err
	}
	return p.awaitConfirms(p.Confirms - 1)
}

// sendInTransaction has the last send confirmed as well as the commit, because
// RabbitMQ confirms a commit before it has stored the messages.
func (p *producer) sendInTransaction(lane int) error {
	position := int((p.sent - 1) % int64(p.Transaction))
	if position == 0 {
		if err := p.to.begin(); err != nil {
			return err
		}
	}
	full := position == p.Transaction-1
	if err := p.send(lane, full); err != nil || !full {
		return err
	}
	p.outstanding++
	if err := p.to.commit(); err != nil {
		return err
	}
	return p.awaitConfirms(2 * max(p.Confirms-1, 0))
}

func (p *producer) send(lane int, confirm bool) error {
	if confirm {
		p.outstanding++
	}
	err := p.to.send(lane, p.body, confirm)
	if err == nil && p.Rate > 0 && p.Rate <= p.Producers*int(time.Second/soloInterval) {
		err = p.to.flush()
	}
	return err
}

// awaitConfirms waits until no more than limit are outstanding.
func (p *producer) awaitConfirms(limit int) error {
	for ; p.outstanding > limit; p.outstanding-- {
		waited, err := p.to.awaitConfirm()
		if err != nil {
			return err
		}
		if waited {
			p.clock = p.now()
			p.step()
		}
	}
	return nil
}

// pace sleeps until the next message is due, and sets the clock to that time
// however late it is, so that a stall counts against every message that it held
// up. It reports false if the run ends first.
func (p *producer) pace() bool {
	const longestNap = 50 * time.Millisecond
	turn := p.sent*int64(p.Producers) + int64(p.id) + 1
	p.clock = time.Duration(float64(turn) / float64(p.Rate) * float64(time.Second))
	for wait := p.clock - p.now(); wait > 0; wait = p.clock - p.now() {
		if p.check(p.to.flush()); p.timeUp.Load() || p.ctx.Err() != nil {
			return false
		}
		sleep(min(wait, longestNap))
	}
	return true
}
