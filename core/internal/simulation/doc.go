// Package simulation tests the whole broker against power loss. It has only tests.
//
// A seed gives a history of several lives of the broker on one store, in a
// vfs.Mem. In each life one goroutine plays every client, and waits for quiet
// between steps. Before writes, syncs and changes of name, the disk keeps a cut:
// what a power loss at that moment might leave. Afterwards a new broker starts on
// each cut and is drained, and what comes out must be what a plain model held
// after some whole number of changes, no fewer than were confirmed.
//
// The seed fixes the clients' choices, the clock, the faults, and which sectors
// survive. It does not fix the order in which the broker's goroutines run within
// a step, Go's choice among ready channels and map entries, or the broker's random
// ids. On one processor, with no preemption, a seed nearly always takes the same
// steps again, and a failure prints them:
//
//	GOGC=off GODEBUG=asyncpreemptoff=1 go test ./core/internal/simulation -cpu 1 -seed 1234 -crashes 1
package simulation
