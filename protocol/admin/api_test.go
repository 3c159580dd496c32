package admin

import (
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core"
)

func TestServingProfilesSamplesMutexes(t *testing.T) {
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(0))
	newRig(t, Options{Pprof: true}).want("GET /debug/pprof/mutex?debug=1", "", 200, "sampling period=10")
}

func TestAStandbyIsAliveAndNotReady(t *testing.T) {
	s, err := Listen("127.0.0.1:0", Options{})
	if err != nil {
		t.Fatal(err)
	}
	want := func(path string, status int, text string) {
		t.Helper()
		response, err := http.Get("http://" + s.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if errors.Join(err, response.Body.Close()) != nil || response.StatusCode != status || !strings.Contains(string(body), text) {
			t.Errorf("%s: got %d %.200s, want %d with %q", path, response.StatusCode, body, status, text)
		}
	}
	s.SetNotReady("standing by")
	want("/healthz", 200, "ok")
	want("/readyz", 503, "standing by")
	want("/metrics", 200, "ferry_ready 0")
	want("/api/v1/status", 503, "standing by")
	want("/debug/pprof/", 404, "")
	s.SetBroker(newRig(t, Options{}).broker)
	want("/readyz", 200, "ready")
	want("/metrics", 200, "ferry_ready 1")
	if err := errors.Join(s.Close(), s.Close()); err != nil {
		t.Error(err)
	}
}

func TestListsArePagedSortedAndFiltered(t *testing.T) {
	r := newRig(t, Options{})
	r.fill("b.eu", 5)
	r.fill("a.eu", 1)
	r.fill("c", 2)
	r.fill("topic://b.eu", 1)
	for query, want := range map[string]string{
		"limit=3":                    "queue://a.eu queue://b.eu queue://c | topic://b.eu",
		"sort=-depth&kind=queue":     "queue://b.eu queue://c queue://a.eu",
		"search=B.E":                 "queue://b.eu topic://b.eu",
		"search=que":                 "",
		"pattern=*.eu&sort=-name":    "topic://b.eu queue://b.eu queue://a.eu",
		"pattern=/topic/%3E&limit=1": "topic://b.eu",
	} {
		if got := walk(r, "destinations?"+query, func(d core.DestinationStats) string { return string(d.Address) }); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	for query, want := range map[string]string{
		"limit=2":                       "m0 m1 | m2 m3 | m4",
		"limit=5&bodyBytes=1":           "m m m m m",
		"limit=1&selector=odd%3D'true'": "m1 | m3",
	} {
		if got := walk(r, "destinations/b.eu/messages?"+query, func(m Message) string { return m.Body }); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestBadRequestsAreRefusedInJSONAndChangeNothing(t *testing.T) {
	r := newRig(t, Options{})
	r.fill("orders", 3)
	for _, tc := range []struct {
		request, body string
		status        int
		text          string
	}{
		{"GET nothing", "", 404, `"code":"not-found"`},
		{"GET destinations/orders/purge", "", 405, "takes POST"},
		{"GET destinations/ordres", "", 404, `"suggestions":["queue://orders"]`},
		{"GET destinations?limit=0", "", 400, "limit"},
		{"GET destinations?after=x", "", 400, "after"},
		{"GET destinations?sort=colour", "", 400, "sort"},
		{"GET destinations?kind=stack", "", 400, "kind"},
		{"GET destinations/orders/messages?after=x", "", 400, "after"},
		{"GET destinations/orders/messages?selector=%28", "", 400, "selector"},
		{"POST destinations/orders/purge", `{"dry_run": true}`, 400, "dry_run"},
		{"POST destinations/orders/purge?dryRun=true", "", 400, "dryRun"},
		{"POST destinations/orders/purge?selector=a;b", "", 400, "query"},
		{"POST destinations/orders/purge", `{"selector": "a = `, 400, "JSON"},
		{"POST destinations/orders/purge", `{} {"dryRun": true}`, 400, "JSON"},
		{"POST destinations/orders/purge", `{"limit": -1}`, 400, "limit"},
		{"POST destinations/orders/purge", `{"to": "x"}`, 400, "move"},
		{"POST destinations/orders/purge", `{"selector": "` + strings.Repeat(" ", maxChangeBytes) + `"}`, 413, "too-large"},
		{"POST destinations/orders/move", "", 400, "move"},
		{"POST destinations/orders/move", `{"to": "/queue/orders"}`, 400, "itself"},
		{"POST destinations/orders/move", `{"to": "a.>"}`, 400, "invalid"},
		{"POST destinations/orders/messages", `{"priority": 10}`, 400, "priority"},
		{"POST destinations/orders/messages", `{"body": "!", "bodyEncoding": "base64"}`, 400, "base64"},
		{"DELETE destinations/orders?force=perhaps", "", 400, "force"},
		{"POST destinations/orders/purge?dry-run=true", "", 400, "dry-run"},
		{"POST scheduled/cancel?dest=orders", "", 400, "dest"},
		{"POST scheduled/cancel?destination=", "", 400, "empty"},
		{"POST destinations/orders/pause", `{"dryRun": true}`, 400, "dryRun"},
		{"DELETE destinations/orders?dryRun=true", "", 400, "dryRun"},
		{"DELETE destinations/orders", `{"dryRun": true}`, 400, "dryRun"},
		{"DELETE connections/99", "", 404, "99"},
		{"POST reload", "", 422, "no configuration"},
	} {
		r.want(tc.request, tc.body, tc.status, tc.text)
	}
	r.want("POST destinations/orders/purge", "", 403, "other.example", "Origin", "https://other.example")
	r.want("GET destinations/orders", "", 200, `"depth":3,`)
}

func TestJolokiaAnswersAsKEDAAsks(t *testing.T) {
	r := newRig(t, Options{})
	r.fill("orders", 3)
	r.fill("a/b+c", 1)
	r.fill("DLQ.app:audit", 2)
	read := func(name, attribute, want string) {
		t.Helper()
		r.want("GET /api/jolokia/read/org.apache.activemq:type=Broker,brokerName=localhost,destinationType=Queue,destinationName="+name+"/"+attribute,
			"", 200, want, "Origin", "http://activemq.mq:8161", "Authorization", "Basic YWRtaW46YWRtaW4=", "Content-Type", "application/json")
	}
	read("orders", "QueueSize", `"value":3,`)
	read("orders", "QueueSize", `"status":200`)
	read("orders", "ConsumerCount", `"value":0,`)
	read("a!/b+c", "QueueSize", `"value":1,`)
	read("DLQ.app_audit", "QueueSize", `"value":2,`)
	read("absent", "QueueSize", `"status":404`)
	read("orders", "Colour", `AttributeNotFound`)
}
