package core

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"
)

// peer is a front-end.
type peer struct {
	*Session
	r       *rig
	resumes atomic.Int64
	evicted atomic.Bool
	// wokenInline says how it was last woken.
	wokenInline atomic.Bool
	// onWake, unless nil, runs on the goroutine that wakes it.
	onWake func()
}

func (p *peer) Wake(inline bool) {
	if p.wokenInline.Store(inline); p.onWake != nil {
		p.onWake()
	}
}

func (p *peer) Resume()             { p.resumes.Add(1) }
func (p *peer) Evict(error)         { p.evicted.Store(true) }
func (p *peer) Idle() time.Duration { return 7 * time.Second }

func (r *rig) tryConnect(info ClientInfo) (*peer, error) {
	p := &peer{r: r}
	var err error
	if p.Session, err = r.Connect(info, p); err == nil {
		r.peers = append(r.peers, p)
	}
	return p, err
}

func (r *rig) connectAs(info ClientInfo) *peer {
	r.Helper()
	p, err := r.tryConnect(info)
	r.must(err)
	return p
}

func (r *rig) connect() *peer { return r.connectAs(ClientInfo{}) }

func (p *peer) producer(to string) *Producer {
	p.r.Helper()
	producer, err := p.Producer(list(to)...)
	p.r.must(err)
	return producer
}

func (p *peer) sync() {
	p.r.Helper()
	p.r.must(p.changes.await(p.Confirm()))
	synctest.Wait()
	p.r.registry.PackIdle() // Every test shows, too, that a dormant queue is like any other.
}

// send sends a message for each word of bodies, and waits until they are confirmed.
func (p *peer) send(to, bodies string, traits ...trait) {
	p.r.Helper()
	producer := p.producer(to)
	defer producer.Close()
	for i, body := range strings.Fields(bodies) {
		p.r.must(producer.Send(build(body, traits...), nil))
		if i%16 == 15 {
			p.sync()
		}
	}
	p.sync()
}

func (p *peer) begin() *Tx {
	tx, err := p.Begin()
	p.r.must(err)
	return tx
}

// fill sends until it is refused, and returns how many were not.
func (p *peer) fill(producer *Producer, traits ...trait) (int, error) {
	for n := range 1000 {
		if err := producer.Send(build(strconv.Itoa(n), append(traits, padded(4000))...), nil); err != nil {
			return n, err
		}
		p.sync()
	}
	return 1000, nil
}

func (p *peer) wantResumed(want bool) {
	p.r.Helper()
	if p.r.pass(time.Second); (p.resumes.Swap(0) > 0) != want {
		p.r.Fatalf("resumed is %v", !want)
	}
}

type taker struct {
	*Consumer
	p *peer
	// got is all that it has taken, and flow what its last Take said.
	got  []Delivery
	flow Flow
}

func (p *peer) trySubscribe(from string, spec Subscription) (*taker, error) {
	spec.Destinations = list(from)
	c, err := p.Subscribe(spec)
	return &taker{Consumer: c, p: p}, err
}

func (p *peer) subscribe(from string, spec Subscription) *taker {
	p.r.Helper()
	c, err := p.trySubscribe(from, spec)
	p.r.must(err)
	p.sync()
	return c
}

// listen subscribes a new client with the default settings.
func (r *rig) listen(from string) *taker { return r.connect().subscribe(from, Subscription{}) }

func (r *rig) listenWith(from string, spec Subscription) *taker {
	return r.connect().subscribe(from, spec)
}

// take returns all that the consumer can be given now.
func (c *taker) take() []Delivery {
	from := len(c.got)
	for {
		synctest.Wait()
		before := len(c.got)
		c.got, c.flow = c.Take(c.got, 1<<20)
		if c.flow > Empty || c.flow == Empty && len(c.got) == before {
			return c.got[from:]
		}
	}
}

// expect takes exactly these bodies. Each is followed by a ' for each earlier delivery.
func (c *taker) expect(bodies string) []Delivery {
	c.p.r.Helper()
	got := c.take()
	if bodiesOf(got) != bodies {
		c.p.r.Fatalf("got %q, want %q", bodiesOf(got), bodies)
	}
	return got
}

// consume takes and accepts messages until none is left, and returns them.
func (c *taker) consume() []Delivery {
	from := len(c.got)
	for len(c.take()) > 0 {
		c.settle(Settlement{Tag: c.got[len(c.got)-1].Tag, Through: true})
	}
	return c.got[from:]
}

func (c *taker) expectToConsume(bodies string) {
	c.p.r.Helper()
	if got := bodiesOf(c.consume()); got != bodies {
		c.p.r.Fatalf("consumed %.300q, want %.300q", got, bodies)
	}
}

func (c *taker) settle(s Settlement) {
	c.p.r.Helper()
	c.p.r.must(c.Settle(s))
	c.p.sync()
}

// answer settles the latest delivery of each body.
func (c *taker) answer(outcome Outcome, bodies string) {
	c.p.r.Helper()
	for body := range strings.FieldsSeq(bodies) {
		c.p.r.must(c.Settle(Settlement{Tag: c.tagOf(body), Outcome: outcome}))
	}
	c.p.sync()
}

func (c *taker) tagOf(body string) Tag {
	for _, d := range slices.Backward(c.got) {
		if string(d.Message.Body()) == body {
			return d.Tag
		}
	}
	return 0
}

// written says that an AutoAck consumer's deliveries up to a tag have reached the socket.
func (c *taker) written(through Tag) {
	var w WriteBatch
	w.Add(c.Consumer, through, 1)
	w.Written(1)
}

func (c *taker) leave() {
	c.Close()
	c.p.sync()
}
