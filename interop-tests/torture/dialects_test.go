//go:build interop

package torture

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	raw "github.com/ferrymq/ferry/interop-tests/internal/amqpraw"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// dialect spells a client's requests in one protocol. Each method returns the
// bytes to write, and the request under which the broker will answer.
type dialect interface {
	hello(r role) []byte
	// mayRequest reports whether the broker has granted credit.
	mayRequest() bool
	begin() ([]byte, request)
	// send and ack take an empty txn outside a transaction.
	send(m outgoing, txn string) ([]byte, request)
	ack(tag, txn string) ([]byte, request)
	end(txn string, commit bool) ([]byte, request)
	// read waits for the next frame.
	read() (event, error)
}

// request is empty for one that gets no answer.
type request string

type outgoing struct {
	// to lists destinations, as STOMP spells them.
	to, colour, body string
	persistent       bool
}

// event is what a frame meant. It may be nothing.
type event struct {
	answered []request
	// txn names the transaction that has begun.
	txn string
	// tag is set on a delivery.
	tag, body   string
	redelivered bool
}

// prefetch is how many messages a consumer may hold.
const prefetch = 16

type stompDialect struct {
	next     func(time.Duration) (harness.Frame, error)
	requests int
}

func speakStomp(conn net.Conn) dialect { return &stompDialect{next: harness.StompFrames(conn)} }

func (s *stompDialect) hello(r role) []byte {
	connect := []string{"accept-version:1.2"}
	if r.sole {
		connect = append(connect, "client-id:"+r.name)
	}
	subscribe := []string{"id:0", "destination:" + r.source, "ack:client-individual", fmt.Sprint("activemq.prefetchSize:", prefetch)}
	if r.durable() {
		subscribe = append(subscribe, "activemq.subscriptionName:kept")
	}
	if r.colour != "" {
		subscribe = append(subscribe, "selector:"+r.selector())
	}
	frames := harness.AppendFrame(nil, "CONNECT", "", connect...)
	if r.source == "" {
		return frames
	}
	return harness.AppendFrame(frames, "SUBSCRIBE", "", subscribe...)
}

func (s *stompDialect) mayRequest() bool { return true }

func (s *stompDialect) frame(command, body, txn string, headers ...string) ([]byte, request) {
	s.requests++
	if txn != "" {
		headers = append(headers, "transaction:"+txn)
	}
	id := strconv.Itoa(s.requests)
	return harness.AppendFrame(nil, command, body, append(headers, "receipt:"+id)...), request(id)
}

// begin names the transaction after its own receipt.
func (s *stompDialect) begin() ([]byte, request) {
	return s.frame("BEGIN", "", strconv.Itoa(s.requests+1))
}

func (s *stompDialect) send(m outgoing, txn string) ([]byte, request) {
	return s.frame("SEND", m.body, txn, "destination:"+m.to, "colour:"+m.colour, fmt.Sprint("persistent:", m.persistent))
}

func (s *stompDialect) ack(tag, txn string) ([]byte, request) {
	return s.frame("ACK", "", txn, "id:"+tag)
}

func (s *stompDialect) end(txn string, commit bool) ([]byte, request) {
	if commit {
		return s.frame("COMMIT", "", txn)
	}
	return s.frame("ABORT", "", txn)
}

func (s *stompDialect) read() (event, error) {
	switch frame, err := s.next(time.Hour); {
	case err != nil:
		return event{}, err
	case frame.Command == "ERROR":
		return event{}, errors.New(frame.Headers["message"])
	case frame.Command == "MESSAGE":
		return event{tag: frame.Headers["ack"], body: frame.Body, redelivered: frame.Headers["redelivered"] == "true"}, nil
	default:
		id := frame.Headers["receipt-id"]
		return event{answered: []request{request(id)}, txn: id}, nil
	}
}

// The handles of an AMQP client's links.
const (
	relayLink uint32 = iota
	coordinatorLink
	consumerLink
)

type amqpDialect struct {
	reader raw.Reader
	// transfers and arrivals count those of the session, and held the arrivals that await an outcome.
	transfers, arrivals, held uint32
	// sent and limit are the delivery counts that each sending link has reached, and may reach.
	sent, limit [consumerLink]uint32
	// links gives our handle for each of the broker's.
	links map[uint64]uint32
}

func speakAMQP(conn net.Conn) dialect {
	return &amqpDialect{reader: raw.NewReader(conn), links: make(map[uint64]uint32)}
}

var (
	linkHandles = map[string]uint32{"relay": relayLink, "coordinator": coordinatorLink, "kept": consumerLink}
	amqpAddress = strings.NewReplacer("/queue/", "queue://", "/topic/", "topic://").Replace
)

func (a *amqpDialect) hello(r role) []byte {
	frames := raw.AppendFrame(raw.Hello(r.name), 0, raw.SenderLink("relay", relayLink, raw.List(raw.Target)))
	frames = raw.AppendFrame(frames, 0, raw.SenderLink("coordinator", coordinatorLink, raw.List(raw.Coordinator)))
	if r.source == "" {
		return frames
	}
	address, durable, filters := amqpAddress(r.source), uint32(0), raw.Map{}
	if r.durable() {
		durable = 2
	} else if r.sole {
		address += "?consumer.exclusive=true"
	}
	if r.colour != "" {
		filters = raw.Map{raw.Symbol("selector"), raw.Described{Code: raw.SelectorFilter, Value: r.selector()}}
	}
	const unsettled, settleSecond uint8 = 0, 1
	source := raw.List(raw.Source, address, durable, raw.Symbol("never"), nil, nil, nil, nil, filters)
	frames = raw.AppendFrame(frames, 0, raw.List(raw.Attach, "kept", consumerLink, true, unsettled, settleSecond, source, raw.List(raw.Target)))
	return a.appendCredit(frames)
}

func (a *amqpDialect) appendCredit(dst []byte) []byte {
	return raw.AppendFrame(dst, 0, raw.List(raw.Flow, a.arrivals, raw.Window, a.transfers, raw.Window, consumerLink, a.arrivals, prefetch-min(a.held, prefetch)))
}

func (a *amqpDialect) mayRequest() bool {
	return a.sent[relayLink] < a.limit[relayLink] && a.sent[coordinatorLink] < a.limit[coordinatorLink]
}

func (a *amqpDialect) transfer(link uint32, state any, sections ...any) ([]byte, request) {
	id := a.transfers
	a.transfers++
	a.sent[link]++
	transfer := raw.List(raw.Transfer, link, id, fmt.Append(nil, id), uint32(0), false, false, nil, state)
	return raw.AppendFrame(nil, 0, append([]any{transfer}, sections...)...), request(fmt.Sprint("out", id))
}

func (a *amqpDialect) begin() ([]byte, request) {
	return a.transfer(coordinatorLink, nil, raw.Described{Code: raw.Value, Value: raw.List(raw.Declare)})
}

func (a *amqpDialect) send(m outgoing, txn string) ([]byte, request) {
	var state any
	if txn != "" {
		state = raw.List(raw.TransactionalState, []byte(txn))
	}
	return a.transfer(relayLink, state, raw.List(raw.Header, m.persistent), raw.List(raw.Properties, nil, nil, amqpAddress(m.to)),
		raw.Described{Code: raw.ApplicationProperties, Value: raw.Map{"colour", m.colour}}, raw.Described{Code: raw.Value, Value: m.body})
}

// ack leaves the delivery unsettled. The broker settles it once that is safe, and
// after a rollback it stays with the client.
func (a *amqpDialect) ack(tag, txn string) ([]byte, request) {
	state, answer := raw.List(raw.Accepted), request("in"+tag)
	if txn != "" {
		state, answer = raw.List(raw.TransactionalState, []byte(txn), state), ""
	}
	id, _ := strconv.ParseUint(tag, 10, 32)
	a.held -= min(a.held, 1)
	return a.appendCredit(raw.AppendFrame(nil, 0, raw.List(raw.Disposition, true, uint32(id), nil, false, state))), answer
}

func (a *amqpDialect) end(txn string, commit bool) ([]byte, request) {
	return a.transfer(coordinatorLink, nil, raw.Described{Code: raw.Value, Value: raw.List(raw.Discharge, []byte(txn), !commit)})
}

func (a *amqpDialect) read() (e event, err error) {
	frame, err := a.reader.Next()
	if err = cmp.Or(err, frame.Err()); err != nil {
		return e, err
	}
	number := func(i int) uint64 { return raw.Field[uint64](frame.Described, i) }
	switch frame.Code {
	case raw.Attach:
		a.links[number(1)] = linkHandles[raw.Field[string](frame.Described, 0)]
	case raw.Flow:
		if link := a.links[number(4)]; raw.Field[any](frame.Described, 4) != nil && link != consumerLink {
			a.limit[link] = uint32(number(5) + number(6))
		}
	case raw.Transfer:
		a.arrivals++
		a.held++
		e.tag, e.redelivered = fmt.Sprint(number(1)), raw.Field[uint64](frame.Section(raw.Header), 4) > 0
		e.body, _ = frame.Section(raw.Value).Value.(string)
	case raw.Disposition:
		direction := map[bool]string{true: "out", false: "in"}[raw.Field[bool](frame.Described, 0)]
		for id := number(1); id <= max(number(1), number(2)); id++ {
			e.answered = append(e.answered, request(fmt.Sprint(direction, id)))
		}
		e.txn = raw.Field[string](raw.Field[raw.Described](frame.Described, 4), 0)
	}
	return e, nil
}
