package vfs

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func TestADiskThatHoversAtAThresholdIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reserve = 100
		var alarm Alarm
		var log strings.Builder
		hover := func(one, other int64, want string) {
			t.Helper()
			log.Reset()
			for range 30 {
				for _, free := range []int64{one, other} {
					alarm.Update(zerolog.New(&log), free, reserve, free < reserve)
					time.Sleep(time.Second)
				}
			}
			if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, want) {
				t.Errorf("between %d and %d the log is %s", one, other, got)
			}
		}
		hover(199, 201, "nearly full")
		hover(99, 101, "down to its reserve")
		hover(101, 300, "room again")
		hover(99, 99, "down to its reserve")
	})
}
