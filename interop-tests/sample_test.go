package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestPackagedConfigurationWorksWithItsExamplesTurnedOn(t *testing.T) {
	t.Parallel()
	sample, err := os.ReadFile(filepath.Join(harness.Root(t), "cmd", "ferry", "packaging", "ferry.yaml"))
	harness.Must(t, err)
	examples := regexp.MustCompile(`(?m)^#(\w|  )`)
	for _, config := range [][]byte{sample, examples.ReplaceAll(sample, []byte("$1"))} {
		b := harness.Start(t, harness.Options{Config: string(config), Env: []string{"ADMIN_PASSWORD=admin", "SHOP_PASSWORD=shop"}})
		stompAs(t, b, "shop").Send("/queue/orders.new", "tea", "persistent:true")
	}
}
