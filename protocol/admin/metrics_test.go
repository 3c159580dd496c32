package admin

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/bridge"
)

func scrapeBusyBroker(t *testing.T) string {
	t.Helper()
	r := newRig(t, Options{Version: "1.2.3", Store: "memory"})
	r.SetBridges(func() []bridge.Status { return []bridge.Status{{Name: "east", State: bridge.Running, Forwarded: 9}} })
	r.fill(`a"b\c`, 3)
	r.fill("topic://t", 1)
	r.want("POST destinations/a%22b%5Cc/purge", `{"limit": 1}`, 200, `"affected":1`)
	session, err := r.broker.Connect(core.ClientInfo{ClientID: "fleeting"}, sendOnlyClient{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	temporary, err := session.Destinations.CreateTemporary(message.TempTopic)
	if err == nil {
		_, err = session.Subscribe(core.Subscription{Destinations: []message.Destination{temporary}})
	}
	if err != nil {
		t.Fatal(err)
	}
	_, text := r.do("GET /metrics", "")
	return text
}

func TestMetricsFollowPrometheusConventions(t *testing.T) {
	text := scrapeBusyBroker(t)
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	const queue = `{kind="queue",destination="a\"b\\c"`
	for _, line := range []string{
		`ferry_build_info{version="1.2.3",store="memory"} 1`,
		"ferry_destination_messages" + queue + "} 2",
		"ferry_destination_enqueued_total" + queue + "} 3",
		"ferry_destination_dropped_total" + queue + `,reason="purged"} 1`,
		"ferry_destination_cursor_info" + queue + `,cursor="store",mode="direct"} 1`,
		`ferry_destination_dropped_total{kind="topic",destination="t",reason="` + core.DroppedNoSubscriber + `"} 1`,
		`ferry_limit_bytes{limit="memory"} 268435456`,
		`ferry_bridge_forwarded_total{bridge="east"} 9`,
		"ferry_connections 1",
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	if found := regexp.MustCompile(`.*(fleeting|kind="(temp|subscription)).*`).FindString(text); found != "" {
		t.Errorf("a connection has a series: %s", found)
	}
}

func TestDocumentedMetricsExist(t *testing.T) {
	_, text := newNode(t, soundCluster("b"), noLeader).do("GET /metrics", "")
	text += scrapeBusyBroker(t)
	for _, file := range []string{"alerts.yaml", "reference/operations.md", "guides/monitoring.md"} {
		page, err := os.ReadFile("../../docs/" + file)
		if err != nil {
			t.Fatal(err)
		}
		names := regexp.MustCompile(`ferry_[a-z_]*[a-z]\b`).FindAllString(string(page), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(text) {
				t.Errorf("%s names %s, which is not a metric", file, name)
			}
		}
	}
}

func BenchmarkTenThousandQueues(b *testing.B) {
	r := newRig(b, Options{})
	for i := range 10_000 {
		r.fill(fmt.Sprint("queue.", i), 1)
	}
	for name, path := range map[string]string{
		"scrape": "/metrics", "list": "destinations?limit=10000", "page": "destinations?sort=-depth", "explain": "explain", "status": "status",
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r.want("GET "+path, "", 200, "")
			}
		})
	}
}
