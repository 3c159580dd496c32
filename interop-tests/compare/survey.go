//go:build compare && linux

package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/protocol/bench"
)

const prioritize = "defaultPolicy: {prioritizedMessages: true}"

// survey shows what each protocol and feature costs ferry, beside a plain workload. Each has one round.
func survey() []workload {
	all := slices.Concat(protocolPairs(), features(), cursorKinds(), operations())
	for i := range all {
		all[i].long = true
	}
	return all
}

// variant is a warm workload whose one round is also the one that is profiled.
func variant(name string, round func(generator, workload) ([]report.Figure, error), s shape, at setup, baseline string) workload {
	profiled := func(b generator, w workload) (figures []report.Figure, err error) {
		err = b.profile(name, b.length, func() error {
			figures, err = round(b, w)
			return err
		})
		return figures, err
	}
	return workload{name: name, round: profiled, shape: s, setup: at, baseline: baseline}
}

// protocolPairs send over one protocol and receive over another.
func protocolPairs() (all []workload) {
	protocols := []struct {
		name string
		bench.Protocol
	}{{"stomp", bench.STOMP}, {"amqp", bench.AMQP}, {"amqp091", bench.AMQP091}, {"openwire", bench.OpenWire}}
	for _, in := range protocols {
		for _, out := range protocols {
			if in != out || in.Protocol == bench.OpenWire { // The others have rows against the peers.
				s := transient.over(in.Protocol, out.Protocol)
				all = append(all, variant("pair-"+in.name+"-"+out.name, trafficRound, s, setup{openWire: in.Protocol == bench.OpenWire || out.Protocol == bench.OpenWire}, "transient"))
			}
		}
	}
	return all
}

// with deals so many values of a header to the messages.
func (s shape) with(header string, values int, value func(int) string) shape {
	for i := range values {
		s.Headers = append(s.Headers, []string{header, value(i)})
	}
	return s
}

func features() []workload {
	tomorrow := func(int) string { return strconv.FormatInt(time.Now().Add(24*time.Hour).UnixMilli(), 10) }
	prioritized := pipelined.with("priority", 10, strconv.Itoa)
	prioritized.AnyOrder = true
	return []workload{
		variant("feature-websocket", overWebSocketRound, transient, setup{webSocket: true}, "transient"),
		variant("feature-websocket-64k", overWebSocketRound, transient.sized(64*kibibyte), setup{webSocket: true}, "transient-64k"),
		variant("feature-groups", trafficRound, manyConsumers(100).with("JMSXGroupID", 10_000, strconv.Itoa), stock, "consumers-100"),
		variant("feature-priorities", trafficRound, prioritized, setup{yaml: prioritize}, "durable-pipelined"),
		variant("feature-expiry", trafficRound, pipelined.with("expires", 1, tomorrow), stock, "durable-pipelined"),
		variant("feature-exchange", trafficRound,
			shape{Load: bench.Load{Producers: 1, Consumers: 1, Topic: true}}.over(bench.AMQP091, bench.AMQP091), stock, "amqp091-transient"),
		variant("feature-bridge", overBridgeRound, pipelined, setup{openWire: true}, "durable-pipelined"),
	}
}

// cursorKinds fill and drain a backlog that is far beyond a store cursor's cache, and within the broker's memory.
func cursorKinds() []workload {
	round := func(b generator, w workload) ([]report.Figure, error) {
		load := b.load(w.shape)
		load.Count = int64(b.scaled(int(load.Count)))
		return b.fillAndDrain(w.name, load)
	}
	stored := filling.counted(100_000)
	spilled, prioritized := stored, stored.with("priority", 10, strconv.Itoa)
	spilled.Persistent, prioritized.AnyOrder = false, true
	kind := func(name string, s shape, yaml, baseline string) workload {
		return workload{name: "cursor-" + name, round: round, shape: s, setup: setup{yaml: yaml}, cold: true, baseline: baseline}
	}
	return []workload{
		kind("store", stored, "", ""),
		kind("file", stored, "defaultPolicy: {cursor: file}", "cursor-store"),
		kind("vm", stored, "defaultPolicy: {cursor: vm}", "cursor-store"),
		kind("spilled", spilled, "", "cursor-store"),
		kind("priorities", prioritized, prioritize, "cursor-store"),
	}
}

// fillAndDrain runs a load that has no consumers, and then takes all that it has left.
func (b generator) fillAndDrain(name string, load bench.Load) ([]report.Figure, error) {
	var filled *bench.Result
	b.nodes.resetPeak()
	filling, err := b.cost(name+"-fill", int(load.Count), func() (err error) {
		filled, err = bench.Run(b.ctx, load)
		return err
	})
	if err != nil {
		return nil, err
	}
	draining, err := b.cost(name+"-drain", int(load.Count), func() error {
		_, err := bench.Run(b.ctx, load.Drain(filled))
		return err
	})
	return []report.Figure{figure(fillCPU, filling), figure(drainCPU, draining), figure(peakMemory, b.nodes.peakMiB())}, err
}

func overWebSocketRound(b generator, w workload) ([]report.Figure, error) {
	load := b.load(w.shape)
	load.In.Address, load.In.Dial = b.webSocket, func(ctx context.Context, _, address string) (net.Conn, error) {
		socket, _, err := websocket.Dial(ctx, "ws://"+address, &websocket.DialOptions{Subprotocols: []string{"v12.stomp"}})
		if err != nil {
			return nil, err
		}
		return &webSocketStream{Conn: websocket.NetConn(ctx, socket, websocket.MessageBinary), ctx: ctx, socket: socket}, nil
	}
	load.Out, load.Duration = load.In, b.length
	_, figures, err := b.measure(load)
	return figures, err
}

// A webSocketStream reads text and binary messages alike, as STOMP has both.
type webSocketStream struct {
	net.Conn
	ctx     context.Context
	socket  *websocket.Conn
	message io.Reader
}

func (s *webSocketStream) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if s.message == nil {
			_, s.message, err = s.socket.Reader(s.ctx)
		} else if n, err = s.message.Read(p); errors.Is(err, io.EOF) {
			s.message, err = nil, nil
		}
	}
	return n, err
}

// overBridgeRound consumes from a second ferry, which pulls from the first over OpenWire. CPU and memory are those of both.
func overBridgeRound(b generator, w workload) (figures []report.Figure, err error) {
	load := b.load(w.shape)
	bridge := fmt.Sprintf("bridges: [{name: b, direction: pull, url: 'tcp://%s', remote: %[2]s, local: %[2]s}]", b.openWire, load.Routes[0].To)
	far := b.prepare(b.t, b.name, setup{yaml: bridge})
	if err := far.start(); err != nil {
		return nil, err
	}
	defer far.nodes.kill()
	both := generator{new(*b.broker)}
	both.nodes = slices.Concat(b.nodes, far.nodes)
	load.Out, load.Duration = far.endpoint(bench.STOMP), b.length
	err = far.profile(w.name+"-puller", b.length, func() error {
		_, figures, err = both.measure(load)
		return err
	})
	return figures, err
}
