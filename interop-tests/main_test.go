// Package interop drives the built binary from outside. The tests with no build
// tag need only Go; those tagged "interop" need the programs that .ci/install lists.
package interop

import (
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
