//go:build interop

// Package torture tests the broker's promises on the built binary under load:
// through kills, freezes, cut connections and takeovers, on a full disk, and over time.
package torture

import (
	"flag"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

var seed = flag.Uint64("seed", 1, "chooses the load and the faults, though not how they interleave")

func TestMain(m *testing.M) { harness.Main(m) }
