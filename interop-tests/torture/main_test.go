// Package torture tests the broker's promises on the built binary under load:
// through kills, freezes, cut connections and takeovers, on a full disk, and over time.
package torture

import (
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
