package bridge

import (
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/message"
)

func TestValidate(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"":                       func(o *Options) { o.RetryMax = time.Millisecond },
		"needs a name":           func(o *Options) { o.Name = "" },
		"neither pull nor push":  func(o *Options) { o.Direction = "both" },
		"is not amqp, amqps":     func(o *Options) { o.URL = "tcp://u:hunter2@host:61616" },
		"is not of the form":     func(o *Options) { o.URL = "amqp://u:hunter2/x@host" },
		"line break":             func(o *Options) { o.Password = "hunter2\n" },
		"needs a remote address": func(o *Options) { o.Remote = "" },
		"into the pattern":       func(o *Options) { o.Local.Name = "a.>" },
		"window":                 func(o *Options) { o.Window = maxWindow + 1 },
		"cannot grow":            func(o *Options) { o.RetryMin, o.RetryMax = time.Minute, time.Second },
	} {
		o := Options{Name: "b", Direction: Pull, URL: "STOMP://host", Remote: "/queue/a", Local: message.Destination{Name: "a"}}
		change(&o)
		err := o.Validate()
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEndpoint(t *testing.T) {
	end, err := Options{URL: "amqps://user:p%40ss@[::1]"}.endpoint()
	must(t, err)
	if end.String() != "amqps://[::1]:5671" || end.user != "user" || end.password != "p@ss" || end.tls.ServerName != "::1" {
		t.Errorf("got %#v", end)
	}
}
